# Every pinned dependency has wheels for amd64 and arm64, so neither build needs a compiler.
FROM python:3.13-slim AS build
WORKDIR /src
COPY requirements.txt ./
RUN python -m venv /opt/berth && /opt/berth/bin/pip install --no-cache-dir --only-binary :all: --no-deps -r requirements.txt
COPY . ./
RUN /opt/berth/bin/pip install --no-cache-dir --no-deps . && /opt/berth/bin/pip check

FROM python:3.13-slim
COPY --from=build /opt/berth /opt/berth
ENV PATH=/opt/berth/bin:$PATH
USER 65532:65532
ENTRYPOINT ["berth"]
