package balancer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"ovnlb/actors/protocol"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/stored"
)

// octaviaView is what Octavia says about a load balancer.
type octaviaView struct {
	messages.StatusSnapshot
	copy messages.LoadBalancer
	// gone means that neither the API nor the get socket has it.
	gone bool
	// returned means that it only counts as gone, because a migration has given it back to the amphora.
	returned bool
	// assumed means that the statuses are not the API's.
	assumed bool
	// incomplete means that the rows stand in for the copy, and lack something that is pending, so that it cannot be finished.
	incomplete bool
}

// read looks at the rows, unless it is a second reading, and then at Octavia.
func (t *task) read(ctx context.Context, c *comparison, e protocol.Read, own []messages.Operation) (_ protocol.Result, err error) {
	if c.awaited != "" && !t.hasSwitch(c.awaited) { // which spares Octavia the retries
		return nil, errAwaitingSwitch
	}
	if !e.Again {
		if err := t.env.OVN.Refresh(); err != nil {
			return nil, err
		}
		if c.rows, err = t.newDraft(); err != nil {
			return nil, err
		}
	}
	if c.octavia, err = t.readOctavia(ctx, c.rows.stored, e.Assume, own); err != nil {
		return nil, err
	}
	t.projectID = c.octavia.ProjectID
	rows, pending := c.rows.rows(), intent.Pending(c.octavia.Statuses)
	rows.Created, rows.Stamps = time.Unix(c.rows.intent.Created, 0), c.rows.state.Stamps()
	rows.DeletedHere = c.octavia.gone && t.env.Journal.Generation(t.id) < 0
	if c.octavia.gone && t.relinquished() { // However new the rows are, no creation awaits its commit.
		rows.DeletedHere = true
	}
	rows.ConnectedSince = t.env.OVN.Status().Northbound.Since
	reading := protocol.Reading{
		Rows: rows,
		Octavia: protocol.OctaviaView{
			Gone: c.octavia.gone, Assumed: c.octavia.assumed, Locked: c.octavia.Status().Provisioning.Pending(),
			ChangedAt: c.octavia.ChangedAt, Operating: c.octavia.Status().Operating,
		},
	}
	if len(pending) > 0 {
		reading.Octavia.Pending = fmt.Sprint(pending) // which sorts the keys
	}
	for _, operation := range own {
		reading.Octavia.Matches = append(reading.Octavia.Matches, intent.MatchOf(operation, c.octavia.copy, pending))
	}
	return reading, nil
}

// readOctavia reads the statuses first, so that the copy includes whatever they show as pending.
func (t *task) readOctavia(ctx context.Context, stored stored.Stored, assume protocol.Assumption, own []messages.Operation) (v octaviaView, err error) {
	var apiErr error
	v.StatusSnapshot, apiErr = t.env.API.StatusSnapshot(ctx, t.id)
	apiGone := errors.Is(apiErr, messages.ErrNotFound)
	assuming := apiErr != nil && !apiGone
	switch m := t.migration(); {
	case errors.Is(apiErr, messages.ErrRefused) && m.Phase == messages.Withdrawing && m.FromAmphora():
		return octaviaView{gone: true, returned: true}, nil // All that we have of it is left over.
	case errors.Is(apiErr, messages.ErrRefused):
		return v, errors.Join(errOtherProvider, apiErr)
	case assuming && assume != protocol.AssumeIfFailed && (assume != protocol.AssumeIfDenied || !errors.Is(apiErr, messages.ErrDenied)):
		return v, apiErr
	}
	v.copy, err = t.env.DriverAgent.LoadBalancer(ctx, t.id)
	if apiErr == nil && t.isWithheld(ctx, v.Provider, err) {
		v.standIn(stored, own)
		return v, nil
	}
	v.copy.Provider = v.Provider // The get socket does not tell it.
	v.gone = errors.Is(err, messages.ErrNotFound)
	switch {
	case err != nil && !v.gone:
		return v, err
	case assuming && v.wouldDelete(stored, own[len(own)-1]):
		return v, fmt.Errorf("%w: %w", errNoEvidence, apiErr)
	case assuming:
		v.copy.Provider = own[len(own)-1].Head().Provider
		v.StatusSnapshot, v.assumed = assumeStatuses(v.copy, stored, own[len(own)-1]), true
	case apiGone != v.gone:
		return v, cmp.Or(t.env.API.CheckSameOctavia(ctx, t.id), errInconsistent)
	}
	if !v.gone && !v.consistent() {
		return v, errInconsistent
	}
	v.copy, err = t.learnPath(ctx, stored, v.copy, v.copy.Provider)
	return v, err
}

// isWithheld reports whether the get socket hangs up on this load balancer alone. It does so for good
// once one of its secrets has been deleted, and waiting for it would leave a request pending for ever.
func (t *task) isWithheld(ctx context.Context, provider messages.Provider, err error) bool {
	if provider != messages.ProviderOVNLB || !errors.Is(err, io.EOF) {
		return false
	}
	if _, err = t.env.DriverAgent.LoadBalancer(ctx, messages.Nobody); !errors.Is(err, messages.ErrNotFound) {
		return false
	}
	_, err = t.env.DriverAgent.LoadBalancer(ctx, t.id)
	return errors.Is(err, io.EOF)
}

// standIn makes a copy from the rows, and from this daemon's own request if that is what is pending.
// A deletion needs no more than the statuses.
func (v *octaviaView) standIn(decoded stored.Stored, own []messages.Operation) {
	wanted, pending := decoded.Intent, intent.Pending(v.Statuses)
	v.incomplete = decoded.Origin != stored.Stamped || changesSettings(pending)
	if last := len(own) - 1; last >= 0 && v.incomplete && decoded.Origin == stored.Stamped {
		applied := intent.Apply(wanted, own[last])
		if intent.MatchOf(own[last], applied.LoadBalancer, pending) == messages.ExactMatch && !applied.HasUnread() {
			wanted, v.incomplete = applied, false
		}
	}
	v.incomplete = v.incomplete && v.Status().Provisioning != messages.PendingDelete
	v.copy = wanted.LoadBalancer
	v.copy.Provider, v.copy.ProjectID = v.Provider, v.ProjectID
	v.copy.Name, v.copy.Disabled, v.copy.VIPSettings = v.Name, v.Disabled, v.VIPSettings
}

// changesSettings reports whether something below the load balancer is being made or changed. The
// parents of what is being deleted are pending too, but do not change.
func changesSettings(pending map[messages.Object]messages.Provisioning) (changes bool) {
	for object, provisioning := range pending {
		if provisioning == messages.PendingDelete {
			return false
		}
		changes = changes || object.Kind != messages.KindLoadBalancer
	}
	return changes
}

// stale lists the objects whose operating status Octavia has wrong. The API is not asked about most rules.
// Their statuses are sent no later than their policy's, so Octavia has them if it has that one.
func (v octaviaView) stale(before, due messages.Tree) []messages.Object {
	right := map[messages.Object]bool{}
	for _, listener := range v.copy.Listeners {
		for _, policy := range listener.Policies {
			parent := messages.Object{Kind: messages.KindPolicy, ID: policy.ID}
			if status := v.Statuses[parent]; status.Provisioning == messages.Active && status.Operating != due[parent] {
				continue
			}
			for object := range policy.All {
				right[object] = v.Statuses[object].Operating == "" && cmp.Or(before[object], due[object]) == due[object]
			}
		}
	}
	return slices.DeleteFunc(intent.Stale(v.Statuses, due), func(object messages.Object) bool { return right[object] })
}

// consistent reports whether the API and the get socket show the same objects.
func (v octaviaView) consistent() bool {
	living := 0
	for _, status := range v.Statuses {
		if status.Provisioning != messages.Deleted {
			living++
		}
	}
	for object := range v.copy.All {
		switch v.Statuses[object].Provisioning {
		case "":
			return false
		case messages.Deleted:
		default:
			living--
		}
	}
	return living == 0
}

func (t *task) migration() (m messages.Migration) {
	t.env.OVN.Read(func(view ovn.View) { m = view.Migration(t.id) })
	return m
}

func (t *task) hasSwitch(networkID string) (exists bool) {
	t.env.OVN.Read(func(view ovn.View) { exists, _ = view.Switch(networkID) })
	return exists
}

// wouldDelete reports whether finishing an operation would remove something. The get socket shows
// what is being deleted just like what has been added since, so it cannot justify that.
func (v octaviaView) wouldDelete(decoded stored.Stored, operation messages.Operation) bool {
	if v.gone {
		return decoded.Origin != stored.Absent
	}
	return slices.ContainsFunc(intent.Removed(intent.Intent{LoadBalancer: v.copy}, operation), v.copy.Has)
}

// assumeStatuses stands in for the API: the operation is taken to be what Octavia is waiting for.
func assumeStatuses(octavia messages.LoadBalancer, stored stored.Stored, operation messages.Operation) messages.StatusSnapshot {
	snapshot := messages.StatusSnapshot{ID: octavia.ID, ChangedAt: time.Now(), Statuses: messages.Statuses{}}
	if octavia.ID == "" {
		return snapshot
	}
	pending, tree := intent.LeftPending(intent.Intent{LoadBalancer: octavia}, operation), stored.Tree()
	for object := range octavia.All {
		snapshot.Statuses[object] = messages.Status{Provisioning: cmp.Or(pending[object], messages.Active), Operating: tree[object]}
	}
	return snapshot
}
