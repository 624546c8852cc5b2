package models

import (
	"slices"
	"strings"

	"ovnlb/messages"
)

// Octavia puts certificates and private keys into its calls and the get socket's answers. What is
// converted holds only their digests, so that nothing which is stored or logged can hold a key.

type ListenerSecrets struct {
	Certificate Certificate     `json:"default_tls_container_data"`
	SNI         []Certificate   `json:"sni_container_data"`
	ClientCA    messages.Secret `json:"client_ca_tls_container_data"`
	ClientCRL   messages.Secret `json:"client_crl_container_data"`
}

type PoolSecrets struct {
	Certificate Certificate     `json:"tls_container_data"`
	CA          messages.Secret `json:"ca_tls_container_data"`
	CRL         messages.Secret `json:"crl_container_data"`
}

// Certificate has a key that Octavia has already decrypted.
type Certificate struct {
	Certificate   messages.Secret   `json:"certificate"`
	Intermediates []messages.Secret `json:"intermediates"`
	PrivateKey    messages.Secret   `json:"private_key"`
}

// bundle is empty if Octavia has not sent the certificate.
func (m Certificate) bundle() (bundle messages.Secret) {
	if m.Certificate == "" {
		return ""
	}
	for _, part := range slices.Concat([]messages.Secret{m.Certificate}, m.Intermediates, []messages.Secret{m.PrivateKey}) {
		bundle += messages.Secret(strings.TrimSpace(string(part)) + "\n")
	}
	return bundle
}

func identify(ref string, secret messages.Secret) messages.SecretID {
	switch {
	case ref == "":
		return ""
	case secret == "":
		return messages.SecretUnread
	}
	return secret.ID()
}

// Secrets returns those that came with the listener.
func (m ListenerSecrets) Secrets() []messages.Secret {
	all := []messages.Secret{m.Certificate.bundle(), m.ClientCA, m.ClientCRL}
	for _, certificate := range m.SNI {
		all = append(all, certificate.bundle())
	}
	return present(all)
}

// Secrets returns those that came with the pool.
func (m PoolSecrets) Secrets() []messages.Secret {
	return present([]messages.Secret{m.Certificate.bundle(), m.CA, m.CRL})
}

// Secrets returns those of all listeners and pools.
func (m LoadBalancer) Secrets() (all []messages.Secret) {
	for _, listener := range m.Listeners {
		all = append(all, listener.Secrets()...)
	}
	for _, pool := range m.AllPools() {
		all = append(all, pool.Secrets()...)
	}
	return all
}

func present(secrets []messages.Secret) []messages.Secret {
	return slices.DeleteFunc(secrets, func(secret messages.Secret) bool { return secret == "" })
}
