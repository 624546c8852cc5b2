package haproxy

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"math/big"
	"slices"
	"time"

	"ovnlb/messages"
)

// tableSize is how many clients or cookies a pool remembers. Those unused for longest make room.
const tableSize = 100_000

func tableName(pool messages.Pool) string { return pool.ID + "_table" }

func needsTable(pool messages.Pool) bool {
	kind := pool.Settings.Persistence
	return !pool.Disabled && (kind == messages.BySourceIP || kind == messages.ByAppCookie)
}

func (r *renderer) persist(pool messages.Pool, use usage) {
	switch kind := pool.Settings.Persistence; {
	case kind == "":
	case kind == messages.BySourceIP:
		r.line("stick on src table %s", tableName(pool))
	case kind != messages.ByHTTPCookie && kind != messages.ByAppCookie:
		r.refuse("this agent does not know the persistence %.80q", kind)
	case !use.http: // A stream of bytes has no cookies.
	case kind == messages.ByHTTPCookie:
		r.line("cookie %s insert indirect nocache", r.cookieName(pool))
	default: // The table holds digests, because long cookies often differ only near their ends.
		name := pool.Settings.Cookie
		r.line("stick store-response %s table %s", r.word(r.named("res.cook", name)+",sha1"), tableName(pool))
		r.line("stick match %s table %s", r.word(r.named("req.cook", name)+",sha1"), tableName(pool))
	}
}

// cookieName gives a pool that only policies lead to a name of its own, or it would overwrite the
// default pool's cookie in the same browser.
func (r *renderer) cookieName(pool messages.Pool) string {
	if slices.ContainsFunc(r.proxy.Listeners, func(l messages.Listener) bool { return l.PoolID == pool.ID }) {
		return "SRV"
	}
	return "SRV_" + digest(pool.ID)[:8]
}

func (r *renderer) table(pool messages.Pool) {
	if !needsTable(pool) {
		return
	}
	key := "ipv6" // It holds IPv4 addresses too.
	if pool.Settings.Persistence == messages.ByAppCookie {
		key = "binary len 20"
	}
	r.section("backend %s", tableName(pool))
	r.line("stick-table type %s size %d expire %s peers proxies", key, tableSize, seconds(pool.Persistence))
}

// peers shares the tables with the other proxies, and with the next worker at a reload.
func (r *renderer) peers() {
	if !slices.ContainsFunc(r.proxy.Pools, needsTable) {
		return
	}
	identity, err := peerIdentity(r.proxy.PeerKey)
	if err != nil || r.proxy.PeerPort == 0 {
		r.err = errors.Join(errors.New("persistence needs a peer key and a peer port"), err)
		return
	}
	file := r.file(identity, ".pem")
	secured := "ssl crt " + file + " ca-file " + file + " verify required ssl-min-ver TLSv1.3"
	r.section("peers proxies")
	r.line("bind %s %s", endpoint(r.proxy.Fronts()[0].Address.Addr(), r.proxy.PeerPort), secured)
	r.line("default-server %s", secured)
	r.line("server %s", r.proxy.ID)
	for _, peer := range r.proxy.Peers {
		if messages.ValidID(peer.ID) && peer.Address.IsValid() && peer.ID != r.proxy.ID {
			r.line("server %s %s", peer.ID, endpoint(peer.Address, r.proxy.PeerPort))
		}
	}
}

// peerIdentity derives a key and a self-signed certificate. Ed25519 needs no randomness, so all the
// proxies of a load balancer arrive at the same bytes, and each trusts only that certificate.
func peerIdentity(shared messages.Secret) (messages.Secret, error) {
	if shared == "" {
		return "", errors.New("the key is empty")
	}
	seed := sha256.Sum256([]byte("ovnlb peers " + shared))
	key := ed25519.NewKeyFromSeed(seed[:])
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "ovnlb peers"},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC),
	}
	certificate, certificateErr := x509.CreateCertificate(nil, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	return messages.Secret(text), errors.Join(certificateErr, keyErr)
}
