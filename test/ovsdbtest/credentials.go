package ovsdbtest

import (
	"path/filepath"

	"ovnlb/ovn/ovsdb"
)

// PeerName is the only name in a test certificate. As with ovs-pki, it is not that of any host.
const PeerName = "peer.invalid"

// NewCredentials makes a CA, and a certificate that it has signed.
func NewCredentials(t T) ovsdb.Credentials {
	dir := Dir(t)
	c := ovsdb.Credentials{PrivateKey: filepath.Join(dir, "key.pem"), Certificate: filepath.Join(dir, "cert.pem"), CACert: filepath.Join(dir, "ca.pem")}
	caKey := filepath.Join(dir, "ca-key.pem")
	issue := []string{"req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "365"}
	Run(t, "openssl", append(issue, "-subj", "/CN=authority", "-keyout", caKey, "-out", c.CACert)...)
	Run(t, "openssl", append(issue, "-subj", "/CN=peer", "-addext", "subjectAltName=DNS:"+PeerName,
		"-keyout", c.PrivateKey, "-out", c.Certificate, "-CA", c.CACert, "-CAkey", caKey)...)
	return c
}

// Secure starts a standalone server with these credentials, and returns its ssl: endpoint.
func Secure(t T, database string, c ovsdb.Credentials) (endpoint string) {
	server := Standalone(t, database, "--remote=pssl:0:127.0.0.1", "--private-key="+c.PrivateKey, "--certificate="+c.Certificate, "--ca-cert="+c.CACert)
	return "ssl:127.0.0.1:" + server.ChosenPort()
}
