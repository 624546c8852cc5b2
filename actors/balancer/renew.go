package balancer

import (
	"ovnlb/actors/protocol"
	"ovnlb/ovn/lb"
)

// renew counts one more takeover, unless the rows show another daemon's takeover or a later request.
func (t *task) renew(expected protocol.Rows) (protocol.Result, error) {
	return protocol.Done{}, t.replanning(func() error {
		d, err := t.newDraft()
		if err != nil {
			return err
		}
		if d.rows() != expected {
			return errObsolete
		}
		return t.env.OVN.Commit(lb.Diff(d.state, lb.TakeOver(d.state, lb.Goal{State: d.state})))
	})
}
