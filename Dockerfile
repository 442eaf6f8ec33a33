FROM python:3.14.8-slim-trixie AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/adbandit \
    && /opt/adbandit/bin/pip install --no-cache-dir --constraint constraints.txt ".[confluent]"

FROM python:3.14.8-slim-trixie
RUN useradd --uid 10001 --no-create-home adbandit
COPY --from=build /opt/adbandit /opt/adbandit
ENV PATH=/opt/adbandit/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
ENTRYPOINT ["adbandit"]
CMD ["--help"]
