scrape_configs:
  - job_name: livegp
    scrape_interval: 15s
    authorization: # leave this out if the run has no LIVEGP_TOKEN
      credentials_file: /etc/prometheus/livegp-token
    static_configs:
      - targets: ["127.0.0.1:8000"]
