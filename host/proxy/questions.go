package proxy

import (
	"context"
	"errors"
	"os"
	"slices"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
	"ovnlb/host/proxy/life"
	"ovnlb/messages"
)

func (a *actor) client() master.Client {
	process := a.process
	working := func(asked int) bool { return life.AnswerIsComing(process.Activities(), asked) }
	return master.Client{Directory: a.directory.path, UID: a.directory.uid, Working: working}
}

// ask puts a question to one of HAProxy's processes through the master.
func (a *actor) ask(number int, question func(context.Context, master.Client, *life.Answer) error) {
	process, client := a.process, a.client()
	a.begin(func(ctx context.Context) life.Event {
		var answer life.Answer
		err := question(ctx, client, &answer)
		return answered(process, number, answer, err)
	})
}

// answered asks the kernel how a process is if that has not answered.
func answered(process *jail.Process, number int, answer life.Answer, err error) life.Event {
	if err != nil {
		answer.Overdue = errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, master.ErrBusy)
		answer.Activity = process.Activities()[number]
	}
	return life.Finished{Result: answer, Err: err}
}

// pollWorker keeps its session for the next poll, unless that would keep a stopping worker from exiting.
func (a *actor) pollWorker(e life.PollWorker) {
	a.closeSessionUnless(e.Worker)
	process, client, session := a.process, a.client(), a.session
	a.beginThen(func(ctx context.Context) func() life.Event {
		var answer life.Answer
		var err error
		if session == nil {
			session, err = client.Connect(ctx, e.Worker)
		}
		if err == nil {
			answer.Stats, err = session.Stats(ctx, e.Servers)
		}
		event := answered(process, e.Worker, answer, err)
		return func() life.Event {
			if a.session = session; !answer.Stats.Listening {
				a.closeSession()
			}
			return event
		}
	})
}

// closeSessionUnless lets go of a worker that someone else's reload has replaced.
func (a *actor) closeSessionUnless(worker int) {
	if a.session != nil && a.session.Worker() != worker {
		a.closeSession()
	}
}

func (a *actor) closeSession() {
	if a.session != nil {
		a.session.Close()
		a.session = nil
	}
}

func (a *actor) listWorkers() {
	process := a.process
	a.ask(master.Number, func(ctx context.Context, client master.Client, answer *life.Answer) (err error) {
		if answer.Workers, err = client.Processes(ctx); len(answer.Workers.Old) > 0 {
			answer.Memory = process.Memory()
		}
		return err
	})
}

func (a *actor) readWorker(e life.ReadWorker) {
	a.closeSessionUnless(e.Worker)
	a.ask(e.Worker, func(ctx context.Context, client master.Client, answer *life.Answer) (err error) {
		if e.Info {
			answer.Info, err = client.Info(ctx, e.Worker)
		}
		if err == nil {
			answer.Stats, err = client.Stats(ctx, e.Worker, e.Servers)
		}
		return err
	})
}

func (a *actor) setHealth(e life.SetHealth) {
	client := a.client()
	a.begin(func(ctx context.Context) life.Event {
		for _, server := range e.Servers {
			if err := client.SetHealth(ctx, e.Worker, server.Backend, server.MemberID, server.Up); err != nil {
				return life.Finished{Err: err} // The next poll finds what is left to do.
			}
		}
		return life.Finished{}
	})
}

func (a *actor) tune(e life.Tune) {
	client := a.client()
	a.begin(func(ctx context.Context) life.Event {
		return life.Finished{Err: client.Run(ctx, e.Worker, e.Commands, nil)} // The next poll finds what is left to do.
	})
}

func (a *actor) update(e life.Update) {
	client, d := a.client(), a.directory
	a.begin(func(ctx context.Context) life.Event {
		err := d.saveRecord(e.Record)
		if err == nil {
			err = a.prepare(d, e.Files)
		}
		if err == nil {
			err = client.Run(ctx, e.Worker, e.Commands, func(id messages.SecretID) (string, error) { return d.read(haproxy.SecretFile(id)) })
		}
		return life.Finished{Err: err}
	})
}

func (a *actor) pollLoad(e life.PollLoad) {
	process, client := a.process, a.client()
	a.begin(func(ctx context.Context) life.Event {
		var result life.LoadPolled
		var err error
		if result.Workers, err = client.Processes(ctx); err == nil {
			result.Digest = successorsDigest(ctx, client, result.Workers, e.Previous)
		}
		if e.Activities {
			result.Activities = process.Activities()
		}
		result.Output = process.TakeOutput()
		return life.Finished{Result: result, Err: err}
	})
}

// successorsDigest is empty until a new worker answers, and the previous one takes no new connections.
func successorsDigest(ctx context.Context, client master.Client, workers master.Processes, previous int) string {
	if workers.Current == previous || workers.Current == 0 {
		return ""
	}
	if slices.Contains(workers.Old, previous) {
		if info, err := client.Info(ctx, previous); err == nil && !info.Stopping {
			return ""
		}
	}
	info, _ := client.Info(ctx, workers.Current) // A worker that is still starting does not answer.
	return info.Digest
}
