"""A real control plane on the loopback, and a stand-in for the kubelet that runs pods' commands."""

import base64
import json
import os
import re
import shlex
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from bench.clusters import Network, reserve_port, wait_until
from bench.program import ROOT, SCULL

PROGRAMS = ROOT / "build" / "kubernetes" / "bin"
INDEX = "batch.kubernetes.io/job-completion-index"


class ControlPlane(ExitStack):
    """etcd, the API server, and the controllers of Jobs. `environment` makes kubectl reach them."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.environment = os.environ | {
            "KUBECONFIG": str(folder / "kubeconfig"),
            "KUBECACHEDIR": str(folder / "cache"),
            "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
            "NO_PROXY": "127.0.0.1",
        }

    def start(self):
        folder, port = self.folder, reserve_port(self)
        store, peers = (f"http://127.0.0.1:{reserve_port(self)}" for _ in range(2))
        subprocess.run(
            ["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True
        )
        (folder / "tokens").write_text("admin,admin,1,system:masters\n")
        cluster = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
        config = {"apiVersion": "v1", "kind": "Config", "current-context": "it"}
        config["clusters"] = [{"name": "it", "cluster": cluster}]
        config["users"] = [{"name": "it", "user": {"token": "admin"}}]
        config["contexts"] = [{"name": "it", "context": {"cluster": "it", "user": "it"}}]
        (folder / "kubeconfig").write_text(json.dumps(config))
        self._run(
            f"etcd --data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} "
            f"--advertise-client-urls={store} --listen-peer-urls={peers} "
            f"--initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
        )
        self._run(
            f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port} "
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certificates "
            "--token-auth-file=tokens --authorization-mode=RBAC --service-account-key-file=key "
            "--service-account-signing-key-file=key --service-account-issuer=scull "
            "--service-cluster-ip-range=10.99.0.0/24"
        )
        ready = ["kubectl", "get", "--raw=/readyz"]
        wait_until(
            lambda: (
                subprocess.run(ready, env=self.environment, capture_output=True).returncode == 0
            ),
            "the API server",
        )
        self._run(
            "kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false "
            "--controllers=job,serviceaccount,garbagecollector"
        )

    def _run(self, command):
        words = command.split()
        with (self.folder / f"{words[0]}.log").open("w") as log:
            process = subprocess.Popen(
                words, cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )
        self.callback(process.wait)
        self.callback(process.kill)

    def kubectl(self, *arguments, input=None):
        done = subprocess.run(
            ["kubectl", *arguments],
            env=self.environment,
            input=input,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, namespace, kind):
        return json.loads(self.kubectl("get", kind, "-n", namespace, "-o", "json"))["items"]

    def add_namespace(self, name, level):
        """`level` is that of the Pod Security Standards which it enforces."""
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, f"pod-security.kubernetes.io/enforce={level}")
        wait_until(lambda: self.get(name, "serviceaccounts"), "a service account")

    def mark_succeeded(self, namespace, pod):
        patch = json.dumps({"status": {"phase": "Succeeded"}})
        name = pod["metadata"]["name"]
        self.kubectl("patch", "pod", name, "-n", namespace, "--subresource=status", "-p", patch)

    def await_pods(self, namespace, count):
        wait_until(lambda: len(self.get(namespace, "pods")) == count, f"{count} pods", 60)
        return self.get(namespace, "pods")


def expanded(text, variables):
    """As the kubelet treats `$(NAME)` and `$$`."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda found: variables.get(found[1], found[0]) if found[1] else "$",
        text,
    )


class Kubelet(ExitStack):
    """Runs each pod's command in a network namespace, with its volumes and the Service's names."""

    def __init__(self, plane, namespace, pods, folder):
        super().__init__()
        self.plane, self.namespace, self.pods, self.folder = plane, namespace, pods, folder
        (self.files,) = plane.get(namespace, "configmaps")
        (self.secret,) = plane.get(namespace, "secrets")
        (service,) = plane.get(namespace, "services")
        self.network = self.enter_context(Network(len(pods)))
        assert (
            service["spec"]["clusterIP"] == "None" and service["spec"]["publishNotReadyAddresses"]
        )
        with (folder / "hosts").open("w") as hosts:
            for host, pod in enumerate(pods):
                assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
                assert pod["spec"]["subdomain"] == service["metadata"]["name"]
                print(
                    Network.address(host),
                    "{hostname}.{subdomain}".format(**pod["spec"]),
                    file=hosts,
                )

    def secret_value(self, key):
        return base64.b64decode(self.secret["data"][key])

    def variables(self, host):
        pod = self.pods[host]
        fields = {"status.podIP": Network.address(host)}
        for kind in ("annotations", "labels"):
            fields[f"metadata.{kind}['{INDEX}']"] = pod["metadata"][kind].get(INDEX)
        variables = {"PATH": f"{SCULL.parent}:/usr/bin:/bin"}
        variables |= {name: text for name, text in os.environ.items() if "SAN_OPTIONS" in name}
        for entry in pod["spec"]["containers"][0]["env"]:
            source = entry.get("valueFrom", {})
            if "fieldRef" in source:
                variables[entry["name"]] = fields[source["fieldRef"]["fieldPath"]]
            elif "secretKeyRef" in source:
                variables[entry["name"]] = self.secret_value(source["secretKeyRef"]["key"]).decode()
            else:
                variables[entry["name"]] = expanded(entry["value"], variables)
        return variables

    def volume(self, volume, folder):
        if "hostPath" in volume:
            return Path(volume["hostPath"]["path"])
        folder.mkdir(parents=True, exist_ok=True)
        for source in volume.get("projected", {}).get("sources", []):
            for item in source.get("secret", {}).get("items", []):
                (folder / item["path"]).write_bytes(self.secret_value(item["key"]))
            if "configMap" in source:
                for key, text in self.files.get("data", {}).items():
                    (folder / key).write_text(text)
                for key, text in self.files.get("binaryData", {}).items():
                    (folder / key).write_bytes(base64.b64decode(text))
        return folder

    def start(self, host):
        """Its volumes outlast the process, as they do a container."""
        spec = self.pods[host]["spec"]
        (container,) = spec["containers"]
        own = self.folder / spec["hostname"]
        volumes = {one["name"]: self.volume(one, own / one["name"]) for one in spec["volumes"]}
        steps = [
            ["mount", "-t", "tmpfs", "none", "/mnt"],
            ["mount", "--bind", self.folder / "hosts", "/etc/hosts"],
        ]
        for mount in container["volumeMounts"]:
            steps.append(["mkdir", "-p", mount["mountPath"]])
            steps.append(["mount", "--bind", volumes[mount["name"]], mount["mountPath"]])
        variables = self.variables(host)
        steps.append(["exec", *(expanded(word, variables) for word in container["command"])])
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        command = [*self.network.on(host), "unshare", "--mount", "sh", "-c", script]
        with (own / "log").open("a") as log:
            process = subprocess.Popen(command, env=variables, cwd="/", stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def log(self, host):
        return (self.folder / self.pods[host]["spec"]["hostname"] / "log").read_text()

    def finish(self, host, process):
        with suppress(subprocess.TimeoutExpired):
            process.wait(120)
        assert process.returncode == 0, "\n".join(map(self.log, range(len(self.pods))))
        self.plane.mark_succeeded(self.namespace, self.pods[host])
