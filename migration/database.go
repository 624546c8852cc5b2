package migration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
)

// Helper is the Python process that uses Octavia's own code on its database. It takes a line of JSON for each call,
// and answers in any order.
type Helper struct {
	process *exec.Cmd
	input   io.WriteCloser
	ended   chan struct{}

	mu      sync.Mutex
	calls   int
	waiting map[int]chan reply
}

type reply struct {
	Call   int            `json:"call"`
	Result jsontext.Value `json:"result"`
	Error  string         `json:"error"`
}

// StartHelper takes the flags that name Octavia's configuration.
func StartHelper(python string, flags []string, errorOutput io.Writer) (*Helper, error) {
	//nolint:noctx // It ends with its input, and a transaction must not be cut short for an interrupt.
	process := exec.Command(python, append([]string{"-m", "ovnlb_driver.migration"}, flags...)...)
	process.Stderr, process.Dir = errorOutput, "/" // Python would import from the current directory.
	input, inputErr := process.StdinPipe()
	output, outputErr := process.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, process.Start()); err != nil {
		return nil, fmt.Errorf("starting Octavia's Python: %w", err)
	}
	h := &Helper{process: process, input: input, ended: make(chan struct{}), waiting: map[int]chan reply{}}
	go h.read(jsontext.NewDecoder(output))
	return h, nil
}

func (h *Helper) read(in *jsontext.Decoder) {
	defer close(h.ended)
	for {
		var r reply
		if json.UnmarshalDecode(in, &r) != nil {
			return
		}
		h.mu.Lock()
		if answer, awaited := h.waiting[r.Call]; awaited {
			answer <- r
			delete(h.waiting, r.Call)
		}
		h.mu.Unlock()
	}
}

// Close waits for the calls that have begun.
func (h *Helper) Close() {
	h.input.Close()
	<-h.ended
	_ = h.process.Wait() // Each call has had its own error.
}

func (h *Helper) call(ctx context.Context, name string, argument, result any) error {
	answer := make(chan reply, 1)
	h.mu.Lock()
	h.calls++
	h.waiting[h.calls] = answer
	// A failed write means that the process has ended, which is noticed below.
	_ = json.MarshalEncode(jsontext.NewEncoder(h.input), map[string]any{"call": h.calls, "name": name, "argument": argument})
	h.mu.Unlock()
	select {
	case <-ctx.Done():
		return errors.New("interrupted")
	case <-h.ended:
		return errors.New("the process that uses Octavia's database has ended: run this where Octavia and ovnlb's driver are installed")
	case r := <-answer:
		if r.Error != "" {
			return errors.New(r.Error)
		}
		return json.Unmarshal(r.Result, result)
	}
}

// Select returns the ids of the load balancers that have one of some providers, in one project or in all.
func (h *Helper) Select(ctx context.Context, providers []messages.Provider, projectID string) (ids []string, err error) {
	err = h.call(ctx, "select", map[string]any{"providers": providers, "project_id": projectID}, &ids)
	return ids, err
}

// SelectMigrating returns the ids of the load balancers that have parked amphorae or a migration's lock.
func (h *Helper) SelectMigrating(ctx context.Context, projectID string) (ids []string, err error) {
	err = h.call(ctx, "select_migrating", map[string]any{"project_id": projectID}, &ids)
	return ids, err
}

func (h *Helper) Describe(ctx context.Context, id string, recorded []messages.Amphora) (source messages.Source, err error) {
	err = h.call(ctx, "describe", messages.Migration{LoadBalancerID: id, Amphorae: recorded}, &source)
	return source, err
}

func (h *Helper) Change(ctx context.Context, name string, m messages.Migration) error {
	return h.call(ctx, name, m, new(any))
}

// Holder asks the amphorae which of them has the VIP. The id is empty if none says so.
func (h *Helper) Holder(ctx context.Context, id string) (amphoraID string, err error) {
	err = h.call(ctx, "holder", messages.Migration{LoadBalancerID: id}, &amphoraID)
	return amphoraID, err
}

// Memory returns the MiB of each of a load balancer's amphorae, which is zero where Nova does not say.
func (h *Helper) Memory(ctx context.Context, id string) (each []int, err error) {
	err = h.call(ctx, "memory", messages.Migration{LoadBalancerID: id}, &each)
	return each, err
}
