# Two images: the example agent (--target agent), and samerun itself (the default).

FROM python:3.13-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
WORKDIR /src
COPY pyproject.toml hatch_build.py README.md LICENSE ./
COPY proxy proxy
COPY addons addons
COPY cassettes cassettes
# The package would build without its library, but the image must not. -I keeps an agent's PYTHONPATH out of samerun.
RUN python -m venv --without-pip /opt/samerun \
    && pip --python /opt/samerun/bin/python install --no-cache-dir ".[s3,age]" \
    && test -f /opt/samerun/lib/python3*/site-packages/samerun/agent/library/libsamerun.so \
    && sed -i '1s/$/ -I/' /opt/samerun/bin/samerun

FROM python:3.13-slim AS agent
RUN pip install --no-cache-dir anthropic
# The proxy's user owns /ca in both images, since either may be the one that gives a shared volume its owner.
RUN install -d -o 10001 /ca
COPY --chown=10002 examples/claims/agent.py /app/
# All that an agent's image needs for `attach`. In your own: COPY --from=registry.example/samerun:0.1.0
COPY --from=build /opt/samerun /opt/samerun
USER 10002
ENTRYPOINT ["python", "/app/agent.py"]

FROM python:3.13-slim AS samerun
COPY --from=build /opt/samerun /opt/samerun
RUN useradd --uid 10001 --user-group --create-home samerun && install -d -o samerun -g samerun /ca /data
ENV PATH=/opt/samerun/bin:$PATH
USER 10001
WORKDIR /data
EXPOSE 8080
ENTRYPOINT ["samerun"]
CMD ["--help"]
