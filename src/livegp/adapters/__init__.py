"""livegp's models in the shapes that other libraries expect. Import the module named for the library."""
