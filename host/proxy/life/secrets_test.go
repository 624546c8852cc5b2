package life

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

const certificate, authority messages.Secret = "certificate", "authority"

func withTLS(p *messages.Proxy) {
	p.Listeners[0].Settings.Application, p.Listeners[0].Settings.Certificate = messages.TerminatedHTTPS, certificate.ID()
}

// sendSecret sends it with one order, and leaves it out of the next, as a daemon does.
func (s *story) sendSecret(secret messages.Secret) {
	s.ordered.Secrets = messages.Secrets{secret.ID(): secret}
	s.repeatOrder()
	s.ordered.Secrets = nil
	s.repeatOrder()
	s.wait(time.Second)
}

func TestNewSecrets(t *testing.T) {
	s := transcribe(t).serving()
	s.say("The agent asks for a secret that it lacks.")
	s.change(withTLS)
	s.wait(time.Second)
	assert.Equal(t, []messages.SecretID{certificate.ID()}, s.state.Wanted)
	s.sendSecret(certificate)
	assert.Empty(t, s.state.Wanted)
	assert.Empty(t, s.state.Rejected)

	s.say("A listener keeps its laxer authentication for 15 seconds, and is then closed until the secret comes.")
	s.change(func(p *messages.Proxy) {
		p.Listeners[0].Settings.ClientAuthentication, p.Listeners[0].Settings.ClientCA = "MANDATORY", authority.ID()
	})
	s.wait(newSecretPatience - time.Second)
	assert.Equal(t, []string{"web"}, s.state.Listeners)
	s.wait(2 * time.Second)
	assert.Empty(t, s.state.Listeners)
	s.sendSecret(authority)
	assert.Equal(t, []string{"web"}, s.state.Listeners)
}

func TestLostSecrets(t *testing.T) {
	s := transcribe(t)
	s.secrets[certificate.ID()] = true
	s.serving(withTLS)
	s.say("The next audit finds that a secret is lost, and asks for it. HAProxy goes on with its own copy.")
	clear(s.secrets)
	s.wait(2 * auditInterval)
	assert.Len(t, s.state.Wanted, 1)
	assert.Empty(t, emitted[MakePlan](s))

	s.say("A change waits 10 seconds for it, and then closes the listener.")
	s.change()
	s.wait(lostSecretPatience - time.Second)
	s.requireServes("r1")
	s.wait(2 * time.Second)
	s.requireServes("r2")
	assert.Empty(t, s.state.Listeners)
	s.sendSecret(certificate)

	s.say("A secret that the order holds is put back by the audit.")
	s.ordered.Secrets = messages.Secrets{certificate.ID(): certificate}
	s.repeatOrder()
	clear(s.secrets)
	s.wait(auditInterval + time.Second)
	assert.True(t, s.secrets[certificate.ID()])
	assert.Empty(t, emitted[ReportProxy](s))

	s.say("A change whose own secret has just come waits for the lost one too.")
	s.ordered.Secrets = nil
	s.change(func(p *messages.Proxy) { p.Listeners[0].Settings.SNI = []messages.SecretID{authority.ID()} })
	s.wait(time.Second)
	clear(s.secrets)
	s.sendSecret(authority)
	assert.Equal(t, []string{"web"}, s.state.Listeners)
	s.sendSecret(certificate)

	s.say("A new HAProxy starts without the listener at once.")
	clear(s.secrets)
	s.slow["MakePlan"] = 500 * time.Millisecond
	s.crashHAProxy()
	s.wait(time.Second)
	assert.Len(t, emitted[Start](s), 1)
	assert.Empty(t, s.state.Listeners)
	s.requireServes("r3")
}
