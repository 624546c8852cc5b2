package agents

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"ovnlb/actors/agents/link"
	"ovnlb/actors/supervisor"
)

// revocations is each daemon's own copy of those in Northbound. A restore of that database would otherwise let a host back in.
type revocations struct {
	path string
	// loadErr is why the file was not used.
	loadErr error

	mu   sync.Mutex
	upTo map[string]time.Time
}

func loadRevocations(stateDir string) *revocations {
	r := &revocations{path: filepath.Join(stateDir, "revoked-hosts.json"), upTo: map[string]time.Time{}}
	text, err := os.ReadFile(r.path)
	if err == nil {
		err = json.Unmarshal(text, &r.upTo)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		r.loadErr = err
	}
	return r
}

// merge saves what is new, and returns what Northbound lacks.
func (r *revocations) merge(noted map[string]time.Time) (lacking map[string]time.Time, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	merged := maps.Clone(r.upTo)
	for host, upTo := range noted {
		if upTo.After(merged[host]) {
			merged[host] = upTo
		}
	}
	if !maps.EqualFunc(merged, r.upTo, time.Time.Equal) {
		text, _ := json.Marshal(merged) // It holds only names and times.
		if err := errors.Join(os.WriteFile(r.path+".new", text, 0o600), os.Rename(r.path+".new", r.path)); err != nil {
			return nil, err
		}
	}
	r.upTo, lacking = merged, maps.Clone(merged)
	maps.DeleteFunc(lacking, func(host string, upTo time.Time) bool { return !upTo.After(noted[host]) })
	return lacking, nil
}

func (a *Agents) revokedUpTo(host string) time.Time {
	noted := a.maintenance().Revoked[host]
	a.revocations.mu.Lock()
	defer a.revocations.mu.Unlock()
	if own := a.revocations.upTo[host]; own.After(noted) {
		return own
	}
	return noted
}

// maintenanceChanged says that Northbound's notes may have.
type maintenanceChanged struct{}

type revocationKeeper struct {
	agents *Agents
	self   *supervisor.Ref
}

func (a *Agents) produceRevocationKeeper(self *supervisor.Ref) supervisor.Actor {
	return revocationKeeper{a, self}
}

func (k revocationKeeper) Receive(message any) {
	a := k.agents
	if _, started := message.(supervisor.Started); started && a.revocations.loadErr != nil {
		k.self.Failed(fmt.Errorf("only Northbound knows which hosts are revoked: %w", a.revocations.loadErr))
	}
	if !a.ovn.Status().Northbound.Connected {
		return
	}
	lacking, err := a.revocations.merge(a.maintenance().Revoked)
	for host, upTo := range lacking {
		err = errors.Join(err, a.ovn.Revoke(host, upTo))
	}
	for _, host := range a.links.Keys() {
		a.links.Nudge(host, link.TermChanged{})
	}
	if k.self.Rest(err); err != nil {
		k.self.SetTimer(time.Now().Add(time.Second))
	}
}
