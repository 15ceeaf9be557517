"""Sphinx's settings. The site is laid out as the repository is, so that the same links work in both."""

project = html_title = "livegp"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*", "src/livegp/examples/README.md"]
html_theme = "furo"
myst_heading_anchors = 3
default_role = "code"
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "tuple,BaseEstimator,BaseException,_MetadataRequester"}
autodoc_default_options["exclude-members"] = ",".join(  # scikit-learn's own, whose texts link into its manual
    ["score", *(f"set_{call}_request" for call in ("fit", "partial_fit", "predict", "predict_proba", "score"))]
)
