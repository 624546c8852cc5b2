package agents

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
)

// secretLife is how long a daemon holds a secret. Agents keep theirs, and Octavia can be asked again.
const secretLife = 5 * time.Minute

// vault holds secrets in memory, on their way from Octavia to the agents.
type vault struct {
	mu   sync.Mutex
	held map[messages.SecretID]*heldSecret
}

type heldSecret struct {
	messages.Secret
	expiry *time.Timer
}

// Offer takes the secrets that came with a call, or from the get socket.
func (a *Agents) Offer(secrets []messages.Secret) {
	a.vault.add(secrets)
	a.fleet.Nudge(secretsArrived{})
}

func (v *vault) add(secrets []messages.Secret) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.held == nil {
		v.held = map[messages.SecretID]*heldSecret{}
	}
	for _, secret := range secrets {
		id := secret.ID()
		if old := v.held[id]; old != nil {
			old.expiry.Reset(secretLife)
			continue
		}
		v.held[id] = &heldSecret{secret, time.AfterFunc(secretLife, func() {
			v.mu.Lock()
			defer v.mu.Unlock()
			delete(v.held, id)
		})}
	}
}

// find returns those that it holds, or nil.
func (v *vault) find(ids iter.Seq[messages.SecretID]) (found messages.Secrets) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for id := range ids {
		if held := v.held[id]; held != nil {
			if found == nil {
				found = messages.Secrets{}
			}
			found[id] = held.Secret
		}
	}
	return found
}

type (
	// secretsWanted tells the fetcher all that agents lack, with an object that uses each.
	secretsWanted map[messages.SecretID]messages.Object
	// secretsArrived tells the fleet that the vault has more.
	secretsArrived struct{}
)

// fetcher may block. The daemon that hands out the work is often not the one that got the call, and
// Octavia shows a new secret only once it has committed, so a first attempt may well fail.
type fetcher struct {
	*Agents
	self   *supervisor.Ref
	wanted secretsWanted
	// attempts is by secret, so that one that has been deleted is not asked for whenever another is wanted.
	attempts map[messages.SecretID]attempt
}

type attempt struct {
	delay time.Duration
	next  time.Time
	err   error
}

func (a *Agents) newFetcher(self *supervisor.Ref) supervisor.Actor {
	return &fetcher{Agents: a, self: self}
}

func (f *fetcher) Receive(message any) {
	if wanted, ok := message.(secretsWanted); ok {
		f.wanted = wanted
	}
	attempts := map[messages.SecretID]attempt{}
	var problem error
	var next time.Time
	for id, user := range f.wanted {
		last := f.attempts[id]
		if !f.holds(id) && !time.Now().Before(last.next) {
			last.delay = min(max(2*last.delay, firstRetry), longestRetry)
			last.next, last.err = time.Now().Add(last.delay), f.fetch(id, user)
		}
		if !f.holds(id) {
			attempts[id], problem = last, cmp.Or(problem, last.err)
			if next.IsZero() || last.next.Before(next) {
				next = last.next
			}
		}
	}
	f.attempts = attempts
	f.self.Rest(problem)
	if !next.IsZero() {
		f.self.SetTimer(next)
	}
}

func (f *fetcher) holds(id messages.SecretID) bool {
	return len(f.vault.find(slices.Values([]messages.SecretID{id}))) > 0
}

func (f *fetcher) fetch(id messages.SecretID, user messages.Object) error {
	f.self.Enter("asking Octavia")
	secrets, err := f.octavia.Secrets(f.self.Context(), user)
	f.Offer(secrets)
	if err == nil && !f.holds(id) {
		err = errors.New("Octavia has another in its place") //nolint:staticcheck // Octavia is a name.
	}
	if err != nil {
		return fmt.Errorf("a proxy lacks a certificate of %s, which may have been deleted: %w", user.ID, err)
	}
	return nil
}
