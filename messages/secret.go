package messages

import (
	"crypto/sha256"
	"fmt"
)

// Secret is text in PEM format: a certificate with its chain and private key, a CA's certificates, or
// a CRL. It is kept in memory only, and travels only to the host agents that need it.
type Secret string

// Format keeps a secret out of any log line or error that it is passed to by mistake.
func (Secret) Format(out fmt.State, _ rune) { fmt.Fprint(out, "(secret)") }

// SecretID is a digest that stands for a secret wherever something is stored or shown.
type SecretID string

// SecretUnread stands for a secret that Octavia has named, but has not handed over.
const SecretUnread SecretID = "unread"

func (s Secret) ID() SecretID {
	digest := sha256.Sum256([]byte(s))
	return SecretID(fmt.Sprintf("%x", digest[:20]))
}

// Secrets holds each under its ID.
type Secrets map[SecretID]Secret

// SecretIDs lists the secrets that the listener uses.
func (s ListenerSettings) SecretIDs() []SecretID {
	return named(append([]SecretID{s.Certificate, s.ClientCA, s.ClientCRL}, s.SNI...))
}

// SecretIDs lists the secrets that the pool uses.
func (s PoolSettings) SecretIDs() []SecretID { return named([]SecretID{s.Certificate, s.CA, s.CRL}) }

// SecretUsers returns, for each secret of the load balancer, one listener or pool that uses it.
func (lb LoadBalancer) SecretUsers() map[SecretID]Object {
	users := map[SecretID]Object{}
	for _, listener := range lb.Listeners {
		for _, id := range listener.Settings.SecretIDs() {
			users[id] = Object{KindListener, listener.ID}
		}
	}
	for _, pool := range lb.Pools {
		for _, id := range pool.Settings.SecretIDs() {
			users[id] = Object{KindPool, pool.ID}
		}
	}
	return users
}

func named(ids []SecretID) (kept []SecretID) {
	for _, id := range ids {
		if id != "" {
			kept = append(kept, id)
		}
	}
	return kept
}
