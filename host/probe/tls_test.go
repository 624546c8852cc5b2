package probe

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

func TestAnOldFashionedServerPassesAnHTTPSCheck(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(0x12345678)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	negative := bytes.Replace(der, []byte{0x12, 0x34, 0x56, 0x78}, []byte{0x92, 0x34, 0x56, 0x78}, 1)
	for name, config := range map[string]*tls.Config{
		"a negative serial number": {Certificates: []tls.Certificate{{Certificate: [][]byte{negative}, PrivateKey: key}}},
		"only RSA key exchange": {
			Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
			MaxVersion:   tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256},
		},
	} {
		address := serve(t, func(conn net.Conn) { replying("HTTP/1.1 200 OK\r\n\r\n", "", 0)(tls.Server(conn, config)) })
		assert.Equal(t, passed("HTTP 200"), try(t, messages.Check{Type: messages.MonitorHTTPS}, address, patience), name)
	}
}
