package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"ovnlb/cmd/ovnlb/daemon"
	"ovnlb/octavia/config"
	"ovnlb/ovn/ovsdb"
)

const expiryNotice = 30 * 24 * time.Hour

func checkDatabase(subject string, database config.Database, complete func(ovsdb.Config) ovsdb.Config) check {
	option := func(suffix string) string { return "[ovn] " + database.Option + "_" + suffix }
	return func(ctx context.Context, cfg *config.Config) (findings []Finding) {
		remedy := option("connection") +
			" must list the servers of this database, and one must be running and be the leader"
		if slices.ContainsFunc(database.Endpoints,
			func(endpoint string) bool { return strings.HasPrefix(endpoint, "ssl:") }) {
			findings = []Finding{
				checkIdentity(subject, option("certificate"), database.Certificate, option("private_key"),
					database.PrivateKey),
				checkCertificate(subject, option("ca_cert"), database.CACert),
			}
			if findings[0].Level == Fail || findings[1].Level == Fail {
				return findings
			}
			remedy += "; " + option("ca_cert") +
				" must have signed the server's certificate, and the server must trust " + option("certificate")
		}
		state, err := ovsdb.Try(ctx, complete(daemon.Connection(cfg, database)))
		if err != nil {
			return append(findings, broken(subject, err, "%s", remedy))
		}
		return append(findings, fine(subject, "%s, schema %s", state.Endpoint, state.Schema))
	}
}

func checkWeb(_ context.Context, cfg *config.Config) []Finding {
	if web := cfg.Web; web.Listen != "" && web.CertFile != "" {
		return []Finding{checkIdentity("web page", "[ovnlb] web_cert_file", web.CertFile, "[ovnlb] web_key_file",
			web.KeyFile)}
	}
	return nil
}

func checkIdentity(subject, certificateOption, certificate, keyOption, key string) Finding {
	finding := checkCertificate(subject, certificateOption, certificate)
	if _, err := tls.LoadX509KeyPair(certificate, key); err != nil && finding.Level != Fail {
		return broken(subject, err, "%s must name a readable PEM file with the key of %s", keyOption, certificateOption)
	}
	return finding
}

func checkCertificate(subject, option, path string) Finding {
	certificate, err := readCertificate(path)
	if err != nil {
		return broken(subject, err, "%s must name a readable PEM certificate", option)
	}
	validity := fmt.Errorf("%s is valid from %s until %s", path, certificate.NotBefore.Format(time.DateOnly),
		certificate.NotAfter.Format(time.DateOnly))
	switch renewal := broken(subject, validity, "renew %s", option); {
	case time.Now().After(certificate.NotAfter) || time.Now().Before(certificate.NotBefore):
		return renewal
	case time.Until(certificate.NotAfter) < expiryNotice:
		return renewal.mild()
	}
	return fine(subject, "%v", validity)
}

func readCertificate(path string) (*x509.Certificate, error) {
	if path == "" {
		return nil, errors.New("an ssl: endpoint needs certificates, and one is not set")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			return x509.ParseCertificate(block.Bytes)
		}
	}
	return nil, fmt.Errorf("%s holds no certificate", path)
}
