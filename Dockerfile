FROM python:3.12-slim AS build
COPY . /src
RUN python -m venv /opt/dcar && /opt/dcar/bin/pip install --no-cache-dir /src

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home dcar && install -d -o dcar /var/lib/dcar
COPY --from=build /opt/dcar /opt/dcar
ENV PATH=/opt/dcar/bin:$PATH DCAR_HOME=/var/lib/dcar PYTHONUNBUFFERED=1
USER 10001
WORKDIR /var/lib/dcar
ENTRYPOINT ["dcar"]
CMD ["--help"]
