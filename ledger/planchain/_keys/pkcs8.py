"""Writing an encrypted PKCS#8 key (RFC 5958) with PBES2 (RFC 8018), scrypt (RFC 7914) and AES-256-CBC.

`cryptography` and OpenSSL read this form. The former writes only 2,048 rounds of PBKDF2, which make guessing cheap.
"""

import base64
import os

from cryptography.hazmat import asn1
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from cryptography.hazmat.primitives.padding import PKCS7
from cryptography.x509 import ObjectIdentifier

_PBES2 = ObjectIdentifier("1.2.840.113549.1.5.13")
_SCRYPT = ObjectIdentifier("1.3.6.1.4.1.11591.4.11")
_AES_256_CBC = ObjectIdentifier("2.16.840.1.101.3.4.1.42")
_COST, _BLOCK_SIZE, _LANES = 2**14, 8, 5  # 16 MiB; OpenSSL's commands refuse the next cost up


@asn1.sequence
class _ScryptParameters:
    salt: bytes
    cost: int
    block_size: int
    lanes: int


@asn1.sequence
class _Derivation:
    algorithm: ObjectIdentifier
    parameters: _ScryptParameters


@asn1.sequence
class _Encryption:
    algorithm: ObjectIdentifier
    iv: bytes


@asn1.sequence
class _Pbes2Parameters:
    derivation: _Derivation
    encryption: _Encryption


@asn1.sequence
class _Scheme:
    algorithm: ObjectIdentifier
    parameters: _Pbes2Parameters


@asn1.sequence
class _EncryptedKey:
    scheme: _Scheme
    data: bytes


def encrypted_pem(der: bytes, passphrase: bytes) -> bytes:
    salt, iv = os.urandom(16), os.urandom(16)
    secret = Scrypt(salt, 32, _COST, _BLOCK_SIZE, _LANES).derive(passphrase)
    padder, encryptor = PKCS7(128).padder(), Cipher(algorithms.AES256(secret), modes.CBC(iv)).encryptor()
    data = encryptor.update(padder.update(der) + padder.finalize()) + encryptor.finalize()
    effort = _ScryptParameters(salt=salt, cost=_COST, block_size=_BLOCK_SIZE, lanes=_LANES)
    parameters = _Pbes2Parameters(
        derivation=_Derivation(algorithm=_SCRYPT, parameters=effort),
        encryption=_Encryption(algorithm=_AES_256_CBC, iv=iv),
    )
    key = _EncryptedKey(scheme=_Scheme(algorithm=_PBES2, parameters=parameters), data=data)
    text = base64.b64encode(asn1.encode_der(key))
    lines = b"".join(text[start : start + 64] + b"\n" for start in range(0, len(text), 64))
    return b"-----BEGIN ENCRYPTED PRIVATE KEY-----\n" + lines + b"-----END ENCRYPTED PRIVATE KEY-----\n"
