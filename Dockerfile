FROM python:3.11-slim

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --disable-pip-version-check --root-user-action=ignore \
    --constraint /source/constraints.txt '/source[aws]'

# The user has no entry in /etc/passwd, and the SSH client asks for a name.
ENV USER=jobferry HOME=/tmp PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["jobferry"]
CMD ["operator"]
