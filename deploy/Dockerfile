# From the root of the checkout: docker build -f deploy/Dockerfile -t recovery-bandit .
FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE /source/
COPY constraints /source/constraints
COPY recovery /source/recovery
COPY nightly /source/nightly
COPY service /source/service
RUN pip install --no-cache-dir "/source[postgres]" && rm -r /source \
    && useradd --system --create-home --home-dir /data recovery
USER recovery
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["sh", "-c", "[ -e recovery.toml ] || recovery init; exec recovery serve --host 0.0.0.0"]
