package host

import (
	"bytes"
	"crypto/tls"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
	"ovnlb/test/pki"
)

var (
	damageSeed = flag.Uint64("damage.seed", 1, "chooses how each of a proxy's files is damaged")
	damageAll  = flag.Bool("damage.all", false, "damage every file in every way")
)

// blockedPath is what the tests ask for wherever they must be refused.
const blockedPath = "/admin"

var rejectBlockedPath = []messages.Policy{{
	ID: "policy", Action: messages.Reject,
	Rules: []messages.Rule{{ID: "rule", Type: "PATH", Compare: "STARTS_WITH", Value: blockedPath}},
}}

// fortress is a proxy that blocks requests with a policy on port 80, with allowed ranges on port 81,
// and with client certificates on port 443.
type fortress struct {
	*node
	proxy   messages.Proxy
	member  *member
	secrets messages.Secrets
	// older has the files from before anything was blocked, by the names that they have now.
	older     map[string][]byte
	crlFile   string
	welcome   *http.Transport
	intruders []func() error
}

func newFortress(s *site) *fortress {
	f := &fortress{node: s.newNode("a").start(), member: s.member(back, 100), secrets: messages.Secrets{}}
	authority, former := pki.NewAuthority(s.t, "authority"), pki.NewAuthority(s.t, "former")
	server, revoked := authority.Issue("server.test"), authority.Issue("revoked")
	f.proxy = s.proxy(10, f.member)
	f.proxy.Pools[0].Monitor = &messages.Monitor{
		ID: "monitor", Interval: 1, Timeout: 30, Rise: 1, Fall: 10, Check: messages.Check{Type: messages.MonitorTCP},
	}
	ranged, secure := f.proxy.Listeners[0], f.proxy.Listeners[0]
	ranged.ID, ranged.Port, secure.ID, secure.Port = "ranged", 81, "secure", 443
	secure.Settings.Application, secure.Settings.Certificate = messages.TerminatedHTTPS, f.offer(server.Bundle())
	f.proxy.Listeners = append(f.proxy.Listeners, ranged, secure)
	f.converge()
	f.older = map[string][]byte{}
	for _, name := range f.files() {
		f.older[name], _ = os.ReadFile(f.path(name)) // A socket has no content.
	}

	f.proxy.Listeners[0].Policies = rejectBlockedPath
	f.proxy.Listeners[1].AllowedCIDRs = []netip.Prefix{s.address(extra, 0)}
	settings := &f.proxy.Listeners[2].Settings
	settings.ClientAuthentication = "MANDATORY"
	settings.ClientCA, settings.ClientCRL = f.offer(authority.Public()), f.offer(authority.Revoke(revoked))
	f.crlFile = haproxy.SecretFile(settings.ClientCRL)
	f.older[f.crlFile] = []byte(authority.Revoke(authority.Issue("another")))
	f.older[haproxy.SecretFile(settings.ClientCA)] = []byte(former.Public())
	f.converge()

	as := func(client *pki.Identity) *http.Transport {
		config := &tls.Config{RootCAs: authority.Pool(), ServerName: "server.test"}
		if client != nil {
			pair, err := tls.X509KeyPair([]byte(client.Public()), []byte(client.Private()))
			require.NoError(s.t, err)
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
		}
		return &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
	}
	f.welcome = as(authority.Issue("welcome"))
	intrude := func(transport *http.Transport, url string) {
		f.intruders = append(f.intruders, func() error {
			_, err := fetchWith(transport, url+blockedPath)
			return err
		})
	}
	intrude(as(nil), address(f.proxy))
	intrude(as(nil), address(f.proxy)+":81")
	for _, client := range []*pki.Identity{nil, revoked, former.Issue("stranger")} {
		intrude(as(client), f.secureAddress())
	}
	return f
}

func (f *fortress) offer(secret messages.Secret) messages.SecretID {
	f.secrets[secret.ID()] = secret
	return secret.ID()
}

func (f *fortress) secureAddress() string {
	return strings.Replace(address(f.proxy), "http", "https", 1)
}

func (f *fortress) path(name string) string { return filepath.Join(f.directory(f.proxy), name) }

// files lists all that is in the proxy's directory. The agent renames one of them, so that has a pattern.
func (f *fortress) files() (names []string) {
	list := func(name string, entry fs.DirEntry, err error) error {
		if strings.HasPrefix(name, "generation.") {
			name = "generation.*"
		}
		if err == nil && !entry.IsDir() && name != "draft" {
			names = append(names, name)
		}
		return err
	}
	require.NoError(f.t, fs.WalkDir(os.DirFS(f.directory(f.proxy)), ".", list))
	return names
}

// converge changes a weight, which takes a reload, and waits until all is served. Like a real daemon,
// it sends secrets only when the agent asks for them.
func (f *fortress) converge() {
	f.t.Helper()
	needReload(&f.proxy)
	revision, sent := f.assign(f.proxy), false
	f.await(f.proxy, func(state messages.ProxyState) bool {
		if len(state.Wanted) > 0 && !sent {
			withSecrets := f.proxy
			withSecrets.Secrets = f.secrets
			revision, sent = f.assign(withSecrets), true
		}
		return state.Up && state.Settled && state.Revision.Digest == revision.Digest &&
			len(state.Rejected)+len(state.Wanted) == 0 && state.Problem == ""
	})
}

func (f *fortress) intrude() {
	for _, intruder := range f.intruders {
		_ = intruder() // What counts is whether the member sees the request.
	}
}

func (f *fortress) killHAProxy() {
	f.t.Helper()
	before := processes(f.uid(f.proxy))
	for _, pid := range before {
		_ = syscall.Kill(pid, syscall.SIGKILL) // A worker may have ended with its master.
	}
	f.eventually(func(t *assert.CollectT) {
		left := func(pid int) bool { return slices.Contains(before, pid) }
		assert.False(t, slices.ContainsFunc(processes(f.uid(f.proxy)), left))
	})
}

type damage struct {
	name string
	// apply returns the file's new content, or nil to delete it.
	apply func(dice *rand.Rand, content, older []byte) []byte
}

var damages = []damage{
	{"deleted", func(*rand.Rand, []byte, []byte) []byte { return nil }},
	{"emptied", func(*rand.Rand, []byte, []byte) []byte { return []byte{} }},
	{"truncated", func(dice *rand.Rand, content, _ []byte) []byte {
		cut := content[:dice.IntN(max(len(content), 1))]
		if end := bytes.LastIndexByte(cut, '\n'); end >= 0 {
			return cut[:end+1]
		}
		return cut
	}},
	{"garbled", func(dice *rand.Rand, content, _ []byte) []byte {
		if bytes.Contains(content, []byte(blockedPath)) { // This is the most harm that leaves a file well formed.
			return bytes.ReplaceAll(content, []byte(blockedPath), []byte("/admio"))
		}
		content = append(content, '\n')
		content[dice.IntN(len(content))] ^= 1
		return content
	}},
	{"swapped for an older copy", func(_ *rand.Rand, _, older []byte) []byte { return older }},
}

func (f *fortress) spoil(dice *rand.Rand, name string, how damage) {
	paths, err := filepath.Glob(f.path(name))
	require.NoError(f.t, err)
	require.NotEmpty(f.t, paths, name)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if content = how.apply(dice, content, f.older[name]); err != nil || content == nil { // A socket can only be lost.
			require.NoError(f.t, os.RemoveAll(path))
		} else {
			require.NoError(f.t, os.WriteFile(path, content, 0o600))
		}
	}
}

func TestNoDamagedFileExposesWhatIsBlocked(t *testing.T) {
	withoutDaemon := func(f *fortress, harm func()) {
		f.fallSilent()
		f.kill()
		harm()
		f.start().eventually(func(t *assert.CollectT) {
			state := look(f.node, func() messages.ProxyState { return f.states[f.proxy.ID] })
			actors, _ := f.tryInspect("/v1/actors")
			assert.True(t, state.Up || strings.Contains(actors, "proxy.json"), "%+v", state)
		})
	}
	for number, event := range []struct {
		name   string
		follow func(f *fortress, harm func())
	}{
		{"a reload", func(_ *fortress, harm func()) { harm() }},
		{"the death of HAProxy", func(f *fortress, harm func()) {
			harm()
			f.killHAProxy()
			f.eventually(func(t *assert.CollectT) {
				_, err := fetch(address(f.proxy))
				assert.NoError(t, err)
			})
		}},
		{"a restart of the agent", func(f *fortress, harm func()) {
			f.kill()
			harm()
			f.start().await(f.proxy, isUp)
		}},
		{"a restart with no daemon", withoutDaemon},
		{"a restart of both with no daemon", func(f *fortress, harm func()) {
			withoutDaemon(f, func() {
				harm()
				f.killHAProxy()
			})
		}},
	} {
		t.Run(event.name, func(t *testing.T) {
			f, dice := newFortress(newSite(t)), rand.New(rand.NewPCG(*damageSeed, uint64(number)))
			var intruding sync.WaitGroup
			t.Cleanup(func() {
				intruding.Wait()
				f.kill()
				f.fallen = nil // The totals begin again when their file is damaged.
			})
			intruding.Go(func() {
				for pace := time.Tick(50 * time.Millisecond); t.Context().Err() == nil; <-pace {
					f.intrude()
				}
			})
			for _, name := range f.files() {
				chosen := damages // What is blocked depends most directly on these two files.
				if name != "proxy.json" && name != f.crlFile && !*damageAll {
					chosen = []damage{damages[dice.IntN(len(damages))]}
				}
				for _, how := range chosen {
					what := fmt.Sprintf("%s was %s, with seed %d", name, how.name, *damageSeed)
					t.Log(what)
					event.follow(f, func() { f.spoil(dice, name, how) })
					f.intrude()
					require.Zero(t, f.member.intrusions.Load(), what)
					f.converge()
					f.intrude()
					require.Zero(t, f.member.intrusions.Load(), what)
					_, err := fetchWith(f.welcome, f.secureAddress())
					require.NoError(t, err, what)
				}
			}
		})
	}
}

func TestLostSecretClosesNoListenerThatStillServes(t *testing.T) {
	f := newFortress(newSite(t))
	before := processes(f.uid(f.proxy))
	f.fallSilent()
	f.kill()
	require.NoError(t, os.Remove(f.path(f.crlFile)))

	state := f.start().await(f.proxy, isUp)

	assert.Len(t, state.Wanted, 1)
	assert.Equal(t, before, processes(f.uid(f.proxy)))
	_, err := fetchWith(f.welcome, f.secureAddress())
	assert.NoError(t, err)
}

func TestHAProxyRefusesAConfigurationThatIsCutOffAtAnyLine(t *testing.T) {
	f := newFortress(newSite(t))
	whole, err := os.ReadFile(f.path(haproxy.ConfigFile))
	require.NoError(t, err)
	check := func(text []byte) error {
		require.NoError(t, os.WriteFile(f.path("cut"), text, 0o600))
		cmd := exec.Command(*program, "-c", "-f", "cut")
		cmd.Dir = f.directory(f.proxy)
		return cmd.Run()
	}
	var cut []byte
	for line := range bytes.Lines(whole) {
		require.Error(t, check(cut), "it takes the part before %q", line)
		cut = append(cut, line...)
	}
	require.NoError(t, check(cut))
}

func TestReloadByHandServesNoDamagedFile(t *testing.T) {
	f := newFortress(newSite(t))
	master := processes(f.uid(f.proxy))[0]
	require.NoError(t, os.WriteFile(f.path(f.crlFile), f.older[f.crlFile], 0o600))
	require.NoError(t, syscall.Kill(master, syscall.SIGUSR2))

	f.eventually(func(t *assert.CollectT) { assert.NotContains(t, processes(f.uid(f.proxy)), master) })

	f.converge()
	for _, intruder := range f.intruders {
		assert.Error(t, intruder())
	}
}
