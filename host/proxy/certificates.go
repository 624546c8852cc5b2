package proxy

import (
	"slices"

	"ovnlb/messages"
)

// describeSecrets notes the names and the expiry of the secrets that the proxy needs and has. Each is read only once.
func (a *actor) describeSecrets(needed []messages.SecretID) {
	var described []messages.Certificate
	for _, id := range slices.Compact(slices.Sorted(slices.Values(needed))) {
		if i := slices.IndexFunc(a.certificates, func(c messages.Certificate) bool { return c.ID == id }); i >= 0 {
			described = append(described, a.certificates[i])
		} else if secret := a.host.Secret(a.id, id); secret != "" {
			described = append(described, secret.Describe())
		}
	}
	if a.certificates = described; a.state.ID != "" && !a.state.Removed {
		a.reportProxy(a.state)
	}
}

// reportProxy adds the certificates, which the state machine has no use for.
func (a *actor) reportProxy(state messages.ProxyState) {
	if a.state = state; !state.Removed {
		state.Certificates = a.certificates
	}
	a.host.reports.SetProxy(state)
}
