FROM python:3.11-slim

# The sandbox, and the packages that only it needs, are removed in the same step, so that no layer holds them.
RUN --mount=type=bind,target=/source \
    export PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore \
    && pip install --constraint /source/constraints.txt '/source[aws]' \
    && pip uninstall --yes py-rattler psutil \
    && package=$(python -c 'import jobferry; print(jobferry.__path__[0])') \
    && rm -r "$package/sandbox"

# Any user id works, such as one that OpenShift assigns. It has no entry in /etc/passwd, and the SSH client asks for a name.
ENV USER=jobferry HOME=/tmp PYTHONUNBUFFERED=1
# As a number, so that the kubelet can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["jobferry"]
CMD ["operator"]
