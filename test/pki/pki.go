// Package pki makes the certificates that tests give to listeners, members and clients.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

// Identity is a key with its certificate.
type Identity struct {
	tls.Certificate
	t   testing.TB
	key *ecdsa.PrivateKey
}

// NewAuthority makes one that is self-signed.
func NewAuthority(t testing.TB, name string) *Identity {
	return sign(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	})
}

// Issue makes a certificate for a host name.
func (i *Identity) Issue(name string) *Identity {
	return sign(i.t, i, &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}})
}

// IssueTo makes a certificate for a client.
func (i *Identity) IssueTo(subject pkix.Name) *Identity {
	return sign(i.t, i, &x509.Certificate{Subject: subject})
}

func sign(t testing.TB, issuer *Identity, template *x509.Certificate) *Identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent, signer := template, key
	if issuer != nil {
		parent, signer = issuer.Leaf, issuer.key
	}
	raw, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(raw)
	require.NoError(t, err)
	return &Identity{tls.Certificate{Certificate: [][]byte{raw}, PrivateKey: key, Leaf: leaf}, t, key}
}

// Public is the certificate alone.
func (i *Identity) Public() messages.Secret { return encode("CERTIFICATE", i.Leaf.Raw) }

// Private is the key alone.
func (i *Identity) Private() messages.Secret {
	raw, err := x509.MarshalPKCS8PrivateKey(i.key)
	require.NoError(i.t, err)
	return encode("PRIVATE KEY", raw)
}

// Bundle is both.
func (i *Identity) Bundle() messages.Secret { return i.Public() + i.Private() }

// Pool trusts only this authority.
func (i *Identity) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(i.Leaf)
	return pool
}

// Revoke returns a CRL that lists one certificate.
func (i *Identity) Revoke(revoked *Identity) messages.Secret {
	raw, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(1), ThisUpdate: i.Leaf.NotBefore, NextUpdate: i.Leaf.NotAfter,
		RevokedCertificateEntries: []x509.RevocationListEntry{
			{SerialNumber: revoked.Leaf.SerialNumber, RevocationTime: i.Leaf.NotBefore},
		},
	}, i.Leaf, i.key)
	require.NoError(i.t, err)
	return encode("X509 CRL", raw)
}

func encode(kind string, raw []byte) messages.Secret {
	return messages.Secret(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: raw}))
}
