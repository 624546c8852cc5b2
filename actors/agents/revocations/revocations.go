// Package revocations keeps each daemon's own copy of the revocations in Northbound. A restore of that database
// would otherwise let a host back in.
package revocations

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
	"github.com/google/renameio/v2"

	"ovnlb/actors/supervisor"
	"ovnlb/ovn"
)

type revocation struct {
	// UpTo is in Unix time.
	UpTo    int64 `json:"up_to"`
	ShutOut bool  `json:"shut_out"`
}

// Copy is the file, and what it holds.
type Copy struct {
	path string
	// loadErr is why the file was not used.
	loadErr error

	mu     sync.Mutex
	byHost map[string]revocation
}

func Load(stateDir string) *Copy {
	c := &Copy{path: filepath.Join(stateDir, "revoked-hosts.json"), byHost: map[string]revocation{}}
	text, err := os.ReadFile(c.path)
	if err == nil {
		err = json.Unmarshal(text, &c.byHost)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		c.loadErr = err
	}
	return c
}

// UpTo returns the time up to which a host's certificates are refused, by Northbound or by the copy.
func (c *Copy) UpTo(host string, noted ovn.Evictions) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if own, has := c.byHost[host]; has && own.UpTo > noted.Revoked[host].Unix() {
		return time.Unix(own.UpTo, 0)
	}
	return noted.Revoked[host]
}

// merge saves what is new, and returns what Northbound lacks.
func (c *Copy) merge(noted ovn.Evictions) (lacking map[string]revocation, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	merged, lacking := map[string]revocation{}, map[string]revocation{}
	for host, upTo := range noted.Revoked {
		merged[host] = revocation{upTo.Unix(), noted.ShutOut[host]}
	}
	for host, own := range c.byHost {
		if own.UpTo > merged[host].UpTo {
			merged[host], lacking[host] = own, own
		}
	}
	if !maps.Equal(merged, c.byHost) {
		text, _ := json.Marshal(merged) // It holds only names and numbers.
		if err := renameio.WriteFile(c.path, text, 0o600); err != nil {
			return lacking, err
		}
	}
	c.byHost = merged
	return lacking, nil
}

// OVN is where the revocations are shared.
type OVN interface {
	Read(func(ovn.View))
	Status() ovn.Status
	Revoke(host string, upTo time.Time, shutOut bool) error
}

// Environment configures the actor that keeps Northbound and the copy in step.
type Environment struct {
	Copy *Copy
	OVN  OVN
	// Changed is called when some host's certificates may have been revoked.
	Changed func()
}

// Check says that Northbound's notes may have changed.
type Check struct{}

type keeper struct {
	Environment
	self *supervisor.Ref
}

func (env Environment) Produce(self *supervisor.Ref) supervisor.Actor { return keeper{env, self} }

func (k keeper) Receive(message any) {
	if _, started := message.(supervisor.Started); started && k.Copy.loadErr != nil {
		k.self.Failed(fmt.Errorf("only Northbound knows which hosts are revoked: %w", k.Copy.loadErr))
	}
	if !k.OVN.Status().Northbound.Connected {
		return
	}
	var noted ovn.Evictions
	k.OVN.Read(func(view ovn.View) { noted = view.Evictions() })
	lacking, err := k.Copy.merge(noted)
	for host, own := range lacking {
		err = errors.Join(err, k.OVN.Revoke(host, time.Unix(own.UpTo, 0), own.ShutOut))
	}
	k.Changed()
	if k.self.Rest(err); err != nil {
		k.self.SetTimer(time.Now().Add(time.Second))
	}
}
