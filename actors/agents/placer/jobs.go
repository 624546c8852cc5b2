package placer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
)

// parallelJobs is how many ports are made or deleted at once.
const parallelJobs = 4

// job makes or changes one port, or deletes some.
type job struct {
	subject subject
	// users are the load balancers that need the new port.
	port   *messages.AgentPortRequest
	users  []string
	remove []ovn.AgentPort
	// ifUnknown means that the load balancer has no rows. Only Octavia can tell whether it is gone.
	ifUnknown bool
	// ifRefused means that the port has its settings, and is changed only if the project may no longer use them.
	ifRefused bool
}

// carryOut notes when to come back to each subject.
func (p *placer) carryOut(ctx context.Context, jobs []job) {
	w := worker{env: p.env, trace: p.self.Trace, groupIDs: map[messages.Group]func() (string, error){}}
	for name := range p.groups {
		w.groupIDs[name] = sync.OnceValues(func() (string, error) { return p.env.Neutron.EnsureGroup(ctx, name) })
	}
	problems, crashes := make([]error, len(jobs)), make([]*supervisor.Panic, len(jobs))
	var running errgroup.Group
	running.SetLimit(parallelJobs)
	for i, j := range jobs {
		// The job makes a group, and a proxy's port can come and go, or not yet show in the cache, when the groups are next tended.
		if j.subject.loadBalancerID != "" {
			p.groups[messages.ProxiesGroup].mayExist = true
		}
		running.Go(func() error {
			crashes[i] = supervisor.Try(func() { problems[i] = w.do(ctx, j) })
			return nil
		})
	}
	if _ = running.Wait(); cmp.Or(crashes...) != nil {
		panic(cmp.Or(crashes...)) // Only the actor's own goroutine is supervised.
	}
	outcomes := map[subject]error{}
	for i, j := range jobs {
		if outcomes[j.subject] = cmp.Or(outcomes[j.subject], problems[i]); errors.Is(problems[i], messages.ErrHostUnfit) {
			p.refusals.add(j.subject, j.port.Host)
		}
	}
	for about, err := range outcomes {
		if err != nil {
			p.later[about] = p.later[about].after(err)
		} else { // Usually the new ports have brought the subject up again long before that.
			p.later[about] = retry{at: time.Now().Add(recheckTime)}
		}
	}
}

// worker is what the jobs of one round share.
type worker struct {
	env      Environment
	trace    *supervisor.Trace
	groupIDs map[messages.Group]func() (string, error)
}

func (w worker) do(ctx context.Context, j job) error {
	if j.port != nil && j.port.ID != "" {
		return w.update(ctx, j.subject.loadBalancerID, *j.port, j.ifRefused)
	} else if j.port != nil {
		return w.create(ctx, j.users, *j.port)
	}
	if j.ifUnknown {
		if _, err := w.env.Octavia.LoadBalancer(ctx, j.subject.loadBalancerID); !errors.Is(err, messages.ErrNotFound) {
			return err
		}
	}
	for _, port := range j.remove {
		if err := w.env.Neutron.DeletePort(ctx, port.ID); err != nil {
			return err
		}
		w.trace.Did("deleted port %s of %s on %s", port.ID, j.subject.user(), port.Host)
	}
	return nil
}

// create makes the port only if the project of one of these load balancers could do so at this moment.
func (w worker) create(ctx context.Context, loadBalancerIDs []string, port messages.AgentPortRequest) (err error) {
	for _, id := range loadBalancerIDs {
		asked := w.intent(id)
		if err = w.env.Rights.RequirePort(ctx, asked, port.SubnetID); err == nil {
			port.Settings, _, err = w.usable(ctx, asked, port.Settings) // An update follows, and reports the refusal.
			break
		}
	}
	if err == nil {
		err = w.send(ctx, port, w.env.Neutron.CreateAgentPort)
	}
	if err == nil {
		w.trace.Did("made port %s in subnet %s", port.Name, port.SubnetID)
	}
	return err
}

// usable leaves out what the project may not use. A port that cannot have the tenant's groups is closed, since it
// would otherwise admit those whom they keep out.
func (w worker) usable(ctx context.Context, asked intent.Intent, settings messages.FrontSettings) (_ messages.FrontSettings, refusal, err error) {
	groups := messages.VIPSettings{GroupIDs: settings.GroupIDs}
	if refusal = w.env.Rights.RequireVIPSettings(ctx, asked, groups); refusal != nil {
		settings = messages.FrontSettings{Closed: true, Held: settings.Held}
	} else if refusal = w.env.Rights.RequireVIPSettings(ctx, asked, messages.VIPSettings{QoSPolicyID: settings.QoSPolicyID}); refusal != nil {
		settings.VIPSettings = groups
	}
	if _, refused := errors.AsType[*messages.Refusal](refusal); !refused {
		return settings, nil, refusal
	}
	return settings, refusal, nil
}

func (w worker) update(ctx context.Context, loadBalancerID string, port messages.AgentPortRequest, ifRefused bool) (err error) {
	var refusal error
	if port.Settings, refusal, err = w.usable(ctx, w.intent(loadBalancerID), port.Settings); err != nil || ifRefused && refusal == nil {
		return err
	}
	err = w.send(ctx, port, w.env.Neutron.UpdateAgentPort)
	if err = cmp.Or(err, refusal); err != nil {
		return fmt.Errorf("load balancer %s: %w", loadBalancerID, err)
	}
	w.trace.Did("gave port %s the VIP's settings", port.ID)
	return nil
}

func (w worker) send(ctx context.Context, port messages.AgentPortRequest, call func(context.Context, messages.AgentPortRequest) error) (err error) {
	if port.GroupID, err = w.groupIDs[port.Group()](); err != nil {
		return err
	}
	return call(ctx, port)
}

func (w worker) intent(loadBalancerID string) (asked intent.Intent) {
	w.env.OVN.Read(func(view ovn.View) { asked = view.Stored(loadBalancerID).Intent })
	return asked
}

func (s subject) user() string {
	if s.loadBalancerID == "" {
		return "the host agent"
	}
	return "the proxy of " + s.loadBalancerID
}
