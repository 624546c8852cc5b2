package proxy

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

const recordFile = "proxy.json"

// record is what the next run of the agent needs in order to go on without a daemon.
type record struct {
	// Generation rises with each change. The directory notes it too, which exposes an older copy.
	Generation int `json:"generation"`
	// Wanted is the last specification, without its secrets.
	Wanted *messages.Proxy `json:"wanted,omitzero"`
	// Serving is the last plan that HAProxy has run, and Next one that it has yet to take.
	Serving *haproxy.Plan `json:"serving,omitzero"`
	Next    *haproxy.Plan `json:"next,omitzero"`
	// Namespace is the inode of the one that HAProxy was started in, or zero if that is not known.
	Namespace uint64 `json:"namespace,omitzero"`
	// RetiringSince is when the order to retire came.
	RetiringSince time.Time `json:"retiring_since,omitzero"`
}

// parseRecord trusts all of a record or none of it. With an error it returns one that knows nothing.
func parseRecord(text string, generation int) (record, error) {
	var parsed record
	sealed, err := unseal(text, &parsed)
	switch {
	case err != nil:
	case parsed.Generation < generation:
		err = errors.New("it is an older copy")
	case !sealed && !parsed.consistent():
		err = errors.New("it contradicts itself")
	default:
		return parsed, nil
	}
	return record{Generation: generation}, err
}

// consistent stands in for the checksum that release 0.1.0 did not write. A plan that rejects nothing
// repeats its specification's listeners, and so all that they block.
func (r record) consistent() bool {
	for _, plan := range []*haproxy.Plan{r.Serving, r.Next} {
		if plan == nil {
			continue
		}
		if r.Wanted == nil || plan.Proxy.Revision.Digest == r.Wanted.Revision.Digest && len(plan.Rejected) == 0 &&
			!reflect.DeepEqual(plan.Proxy.Listeners, r.Wanted.Listeners) {
			return false
		}
	}
	return true
}

// loadRecord leaves the actor with no specification if the record is damaged. It then neither starts
// nor reloads HAProxy until a daemon has sent one.
func (a *actor) loadRecord(from *directory) error {
	generation := from.generation()
	text, err := from.read(recordFile)
	if a.record = (record{Generation: generation}); err == nil {
		a.record, err = parseRecord(text, generation)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) && generation == 0 {
		return nil
	}
	return fmt.Errorf("%s in %s is not used, and a daemon must send the proxy again: %w", recordFile, from.path, err)
}

// saveRecord writes nothing if the file is as it should be.
func (a *actor) saveRecord() error {
	text, err := encode(a.record)
	if err == nil && !a.directory.holds(recordFile, seal(text), forAgent) {
		next := a.record
		next.Generation++
		if err = a.directory.saveSealed(recordFile, next); err == nil {
			a.record = next
		}
	}
	if err != nil {
		return err
	}
	return a.directory.noteGeneration(a.record.Generation)
}
