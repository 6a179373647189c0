"""moto's AWS on loopback. It checks the shape of calls, and every job succeeds at once without running."""

import http.client
import json
import sys

import boto3

from jobferry.sandbox import ports
from jobferry.sandbox.part import Part

KEYS = {"AWS_ACCESS_KEY_ID": "AKIAFORTESTS", "AWS_SECRET_ACCESS_KEY": "for-tests"}
REGION, QUEUE = "eu-west-1", "main"


class Moto(Part):
    def __init__(self, directory):
        super().__init__(directory, "moto")

    def _start(self):
        self.port = self._reserve_port()
        argv = [sys.executable, "-m", "moto.server", "-H", ports.LOOPBACK, "-p", str(self.port)]
        env = {"AWS_EC2_METADATA_DISABLED": "true"}
        self.daemon = self._start_daemon("moto", argv, env=env, ready=lambda: ports.listening(self.port))
        connection, no_docker = self.connect(), json.dumps({"batch": {"use_docker": False}})
        connection.request("POST", "/moto-api/config", no_docker, {"Content-Type": "application/json"})
        assert connection.getresponse().status < 300
        connection.close()
        role = self.client("iam").create_role(RoleName="batch", AssumeRolePolicyDocument="{}")["Role"]["Arn"]
        self.batch = self.client("batch")
        machines = self.batch.create_compute_environment(
            computeEnvironmentName="machines", type="UNMANAGED", state="ENABLED", serviceRole=role
        )
        order = [{"order": 1, "computeEnvironment": machines["computeEnvironmentArn"]}]
        self.batch.create_job_queue(
            jobQueueName=QUEUE, state="ENABLED", priority=1, computeEnvironmentOrder=order
        )

    def connect(self):
        return http.client.HTTPConnection(ports.LOOPBACK, self.port, timeout=60)

    def client(self, service):
        keys = {name.lower(): value for name, value in KEYS.items()}
        return boto3.client(service, REGION, endpoint_url=f"http://{ports.LOOPBACK}:{self.port}", **keys)
