"""Each source of S3 credentials, against a mock on loopback. The keys are real, and the S3 server checks them."""

import json
from datetime import datetime, timedelta, timezone
from urllib.parse import parse_qs

import pytest
from support.daemon import Daemon, eventually

from service.mocks import Mock, S3Proxy, s3_error
from service.samples import number_in, numbered, problem

ROLE = "arn:aws:iam::123456789012:role/lathe"


class Issuer(Mock):
    """STS for a POST, and a container's agent for a GET."""

    def __init__(self, minio):
        super().__init__(self._answer)
        self.keys, self.lifetime, self.down = minio.temporary_keys(), 3600, False

    def _answer(self, call):
        if self.down:
            return s3_error(400, "InvalidIdentityToken")
        end = (datetime.now(timezone.utc) + timedelta(seconds=self.lifetime)).strftime("%Y-%m-%dT%H:%M:%SZ")
        names = ("AccessKeyId", "SecretAccessKey", "Token" if call.method == "GET" else "SessionToken", "Expiration")
        fields = dict(zip(names, (*self.keys, end), strict=True))
        inner = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        xml = (
            f"<AssumeRoleWithWebIdentityResponse><Credentials>{inner}</Credentials></AssumeRoleWithWebIdentityResponse>"
        )
        return 200, {}, (json.dumps(fields) if call.method == "GET" else xml).encode()


@pytest.fixture
def world(minio, tmp_path):
    with S3Proxy(minio) as s3, Issuer(minio) as issuer:
        bucket = minio.new_bucket()

        def daemon(**environment):
            environment |= {"AWS_ENDPOINT_URL_STS": issuer.url, "AWS_ENDPOINT_URL_S3": s3.url, "HOME": tmp_path}
            return Daemon(
                tmp_path,
                "--workers",
                1,
                "--blobs",
                f"s3://{bucket}",
                environment={k: str(v) for k, v in environment.items()},
            )

        yield s3, issuer, daemon


def variables_for(source, issuer, token):
    token.write_text("first+token\n")
    if source == "web identity":
        return {"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": ROLE}
    return {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/v1/keys",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": token,
    }


def token_of(call):
    if call.method == "GET":
        return call.headers["Authorization"]
    form = {name: value for name, (value,) in parse_qs(call.body.decode()).items()}
    assert (form["Action"], form["RoleArn"], form["RoleSessionName"]) == (
        "AssumeRoleWithWebIdentity",
        ROLE,
        "graphlathe",
    )
    return form["WebIdentityToken"]


def expire(s3, keys):
    def answer(call):
        return s3_error(400, "ExpiredToken") if call.headers["x-amz-security-token"] == keys[2] else s3.forward(call)

    s3.when("", answer, times=-1)


@pytest.mark.parametrize("source", ["web identity", "container"])
def test_a_role_is_renewed_before_it_expires(world, minio, tmp_path, source):
    s3, issuer, make = world
    issuer.lifetime = 2
    with make(**variables_for(source, issuer, tmp_path / "token")) as daemon:
        assert token_of(issuer.calls[0]) == "first+token"
        (tmp_path / "token").write_text("second")
        issuer.keys, issuer.lifetime = minio.temporary_keys(), 3600
        eventually(
            lambda: daemon.get("/readyz") and s3.calls[-1].headers["x-amz-security-token"] == issuer.keys[2], "new keys"
        )
        fetches = len(issuer.calls)
        assert number_in(daemon.optimize(numbered(1)).content) == 1
        assert (token_of(issuer.calls[-1]), len(issuer.calls)) == ("second", fetches)
    assert not any(secret in daemon.log.read_text() for secret in (*issuer.keys[1:], "first+token"))


def test_keys_that_s3_calls_expired_are_replaced(world, minio, tmp_path):
    s3, issuer, make = world
    with make(**variables_for("web identity", issuer, tmp_path / "token")) as daemon:
        expire(s3, issuer.keys)
        issuer.down = True
        assert "ExpiredToken" in problem(daemon.optimize(numbered(1)), 503)
        assert "InvalidIdentityToken" in daemon.refusal_to_start("--data", tmp_path / "other").stderr
        issuer.keys, issuer.down = minio.temporary_keys(), False
        assert number_in(daemon.optimize(numbered(1)).content) == 1


def test_a_credentials_file_is_reread(world, minio, tmp_path):
    s3, issuer, make = world
    (tmp_path / ".aws").mkdir()

    def write(keys):
        lines = ["[default]", "aws_access_key_id=wrong", "# ours", "[lathe]", f"aws_access_key_id = {keys[0]}"]
        lines += [
            f"AWS_SECRET_ACCESS_KEY={keys[1]} ",
            f"aws_session_token = {keys[2]}",
            "[other]",
            "aws_session_token=x",
        ]
        (tmp_path / ".aws/credentials").write_text("\ufeff" + "\r\n".join(lines))

    write(issuer.keys)
    assert "AWS_ACCESS_KEY_ID" in make().refusal_to_start().stderr
    assert not s3.calls and not issuer.calls, "nothing is tried unless the environment names it"
    assert (
        "[absent]"
        in make(AWS_SHARED_CREDENTIALS_FILE=tmp_path / ".aws/credentials", AWS_PROFILE="absent")
        .refusal_to_start()
        .stderr
    )
    with make(AWS_PROFILE="lathe") as daemon:
        assert number_in(daemon.optimize(numbered(1)).content) == 1
        write(minio.temporary_keys())
        expire(s3, issuer.keys)
        assert number_in(daemon.optimize(numbered(2)).content) == 2
