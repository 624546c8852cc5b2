package channel

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ovnlb/messages"
)

const (
	validity = 10 * 365 * 24 * time.Hour
	// backdating allows for hosts whose clocks are behind.
	backdating = 24 * time.Hour
)

// The files that Issue writes, besides one for each agent.
const (
	AuthorityFile = "authority.pem"
	DaemonFile    = "daemon.pem"
)

// AgentFile names the file that Issue writes for a host.
func AgentFile(host string) string { return "agent-" + host + ".pem" }

// Issue makes whatever a directory lacks of an authority, the daemons' file, and a file for each host.
// It replaces nothing, and returns the paths that it wrote.
func Issue(directory string, hosts []string) (written []string, err error) {
	if i := slices.IndexFunc(hosts, func(host string) bool { return !messages.ValidHost(host) }); i >= 0 {
		return nil, fmt.Errorf("%.80q is not a host name", hosts[i])
	}
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, err
	}
	issue := func(name string, template *x509.Certificate, authority *tls.Certificate) error {
		path := filepath.Join(directory, name)
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		text, err := sign(template, authority)
		if err != nil {
			return err
		}
		written = append(written, path)
		return os.WriteFile(path, text, 0o600)
	}
	authorityPath := filepath.Join(directory, AuthorityFile)
	_, authorityErr := os.Stat(authorityPath)
	if _, err := os.Stat(filepath.Join(directory, DaemonFile)); err == nil && authorityErr != nil {
		return nil, fmt.Errorf("the daemons would not trust a new authority, so bring back theirs: %w", authorityErr)
	}
	err = issue(AuthorityFile, &x509.Certificate{
		Subject: pkix.Name{CommonName: "ovnlb host agents"}, KeyUsage: x509.KeyUsageCertSign,
		IsCA: true, MaxPathLenZero: true,
	}, nil)
	authority, loadErr := tls.LoadX509KeyPair(authorityPath, authorityPath)
	if err := cmp.Or(err, loadErr); err != nil {
		return written, err
	}
	err = issue(DaemonFile, leaf(daemonName, x509.ExtKeyUsageServerAuth, daemonName), &authority)
	for _, host := range hosts {
		err = errors.Join(err, issue(AgentFile(host), leaf(host, x509.ExtKeyUsageClientAuth), &authority))
	}
	return written, err
}

func leaf(name string, usage x509.ExtKeyUsage, dnsNames ...string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: dnsNames,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{usage},
	}
}

// sign returns a new key, its certificate and the authority's as PEM. Without an authority, the key signs itself.
func sign(template *x509.Certificate, authority *tls.Certificate) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-backdating), time.Now().Add(validity)
	template.BasicConstraintsValid = true
	authority = cmp.Or(authority, &tls.Certificate{Leaf: template, PrivateKey: key})
	own, signErr := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	text := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	for _, certificate := range append([][]byte{own}, authority.Certificate...) {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})...)
	}
	return text, errors.Join(signErr, keyErr)
}
