package proxy

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"

	"ovnlb/host/haproxy"
	"ovnlb/host/proxy/life"
)

const recordFile = "proxy.json"

// record is the content of the record's file.
type record struct {
	// Generation rises with each change. The directory notes it too, which exposes an older copy.
	Generation int `json:"generation"`
	life.Record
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

// loadRecord returns one with no specification if the file is damaged. HAProxy is then neither started
// nor reloaded until a daemon has sent one.
func (d *directory) loadRecord() (life.Record, error) {
	noted := d.notedGeneration()
	loaded := record{Generation: noted}
	text, err := d.read(recordFile)
	if err == nil {
		loaded, err = parseRecord(text, noted)
	}
	if d.generation = loaded.Generation; err == nil || errors.Is(err, fs.ErrNotExist) && noted == 0 {
		return loaded.Record, nil
	}
	return life.Record{}, fmt.Errorf("%s in %s is not used, and a daemon must send the proxy again: %w",
		recordFile, d.path, err)
}

// saveRecord writes nothing if the file is as it should be.
func (d *directory) saveRecord(content life.Record) error {
	text, err := encode(record{d.generation, content})
	if err == nil && !d.holds(recordFile, seal(text), forAgent) {
		if err = d.saveSealed(recordFile, record{d.generation + 1, content}); err == nil {
			d.generation++
		}
	}
	if err != nil {
		return err
	}
	return d.noteGeneration(d.generation)
}
