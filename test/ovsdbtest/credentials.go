package ovsdbtest

import (
	"path/filepath"

	"ovnlb/ovn/ovsdb"
)

// NewCredentials makes a CA, and a certificate that it has signed. Like those of ovs-pki, the
// certificate names no host.
func NewCredentials(t T) ovsdb.Credentials {
	dir := Dir(t)
	c := ovsdb.Credentials{PrivateKey: filepath.Join(dir, "key.pem"), Certificate: filepath.Join(dir, "cert.pem"), CACert: filepath.Join(dir, "ca.pem")}
	caKey := filepath.Join(dir, "ca-key.pem")
	issue := []string{"req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "365"}
	Run(t, "openssl", append(issue, "-subj", "/CN=authority", "-keyout", caKey, "-out", c.CACert)...)
	Run(t, "openssl", append(issue, "-subj", "/CN=peer", "-keyout", c.PrivateKey, "-out", c.Certificate, "-CA", c.CACert, "-CAkey", caKey)...)
	return c
}

// LogFile is the path of the server's log.
func (s *Server) LogFile() string { return s.base + ".log" }
