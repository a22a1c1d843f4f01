# Importing leaves bytecode for all that is used, and no more. At run time the root is read-only.
ARG IMPORT_ALL="import importlib, pkgutil; [importlib.import_module(each.name) \
for top in ('berth.commands', 'certs', 'kube', 'runtime', 'scheduler', 'scoring', 'webhook') \
for each in pkgutil.walk_packages(importlib.import_module(top).__path__, top + '.')]; import berth.cli, quantiphy, uvloop"

# Every pinned dependency has wheels for amd64 and arm64, so neither build needs a compiler.
FROM python:3.13-slim AS build
ARG IMPORT_ALL
WORKDIR /src
COPY requirements.txt ./
RUN python -m venv /opt/berth && /opt/berth/bin/pip install --no-cache-dir --no-compile --only-binary :all: --no-deps -r requirements.txt
COPY . ./
RUN /opt/berth/bin/pip install --no-cache-dir --no-compile --no-deps . && /opt/berth/bin/pip check
# What Berth never loads: an installer, tests, stubs, and the Kubernetes client's generated classes.
WORKDIR /opt/berth/lib/python3.13/site-packages
RUN /opt/berth/bin/python -c "$IMPORT_ALL" \
    && rm -r pip pygments aiohttp attr frozenlist multidict propcache yarl numpy/f2py kubernetes/aio \
    && find . \( -name tests -o -name '*.pyi' -o -name '*.[ach]' -o -name '*.p[xy][dx]' \) -prune -exec rm -r {} + \
    && for file in kubernetes/client/api/*.py kubernetes/client/models/*.py; do \
         [ -e "${file%/*}/__pycache__/$(basename "$file" .py).cpython-313.pyc" ] || rm "$file"; \
       done

FROM python:3.13-slim
ARG IMPORT_ALL
COPY --from=build /opt/berth /opt/berth
ENV PATH=/opt/berth/bin:$PATH
RUN python -c "$IMPORT_ALL"
USER 65532:65532
ENTRYPOINT ["berth"]
