# Every pinned dependency has wheels for amd64 and arm64, so neither build needs a compiler.
FROM python:3.13-slim AS build
WORKDIR /src
COPY requirements.txt ./
RUN python -m venv /opt/berth && /opt/berth/bin/pip install --no-cache-dir --no-compile --only-binary :all: --no-deps -r requirements.txt
COPY . ./
RUN /opt/berth/bin/pip install --no-cache-dir --no-compile --no-deps . && /opt/berth/bin/pip check
# What Berth never loads: an installer, the asynchronous Kubernetes client, tests and type stubs.
RUN cd /opt/berth/lib/python3.13/site-packages \
    && rm -r pip kubernetes/aio aiohttp numpy/f2py \
    && find . \( -name tests -o -name '*.pyi' -o -name '*.c' -o -name '*.pyx' \) -prune -exec rm -r {} +

FROM python:3.13-slim
COPY --from=build /opt/berth /opt/berth
ENV PATH=/opt/berth/bin:$PATH
# The root is read-only at run time. Importing leaves bytecode for all that is used, and no more.
RUN python -c "import importlib, pkgutil; \
    [importlib.import_module(module.name) for top in ('berth', 'certs', 'kube', 'runtime', 'scheduler', 'scoring', 'webhook') \
     for module in pkgutil.walk_packages(importlib.import_module(top).__path__, top + '.') \
     if not module.name.endswith(('sandbox', 'demo')) and '.sandbox.' not in module.name and '.demo.' not in module.name]"
USER 65532:65532
ENTRYPOINT ["berth"]
