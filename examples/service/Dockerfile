# From the root of a clone:
#   docker build -f examples/service/Dockerfile -t livegp .
#   docker run -d --restart always -e LIVEGP_TOKEN -p 127.0.0.1:8000:8000 -v livegp:/data livegp \
#       serve --state pump.lgp --time t --target pressure --serve 0.0.0.0:8000
FROM python:3.12-slim

COPY pyproject.toml README.md /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[mqtt,opcua,serve,sql]" && rm -r /source \
    && useradd --system livegp && install -d -o livegp /data

# The code is compiled for the processor that runs it, once, and kept in the volume beside the state.
ENV NUMBA_CACHE_DIR=/data/cache
USER livegp
WORKDIR /data
VOLUME /data
EXPOSE 8000

HEALTHCHECK --start-period=3m CMD ["python", "-c", "import os, urllib.request as u; u.urlopen(u.Request('http://127.0.0.1:8000/health', headers={'Authorization': 'Bearer ' + os.environ['LIVEGP_TOKEN']}))"]
ENTRYPOINT ["livegp"]
