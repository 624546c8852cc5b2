// Package commits hears from the shim how the transaction ended in which Octavia's API made a driver call.
// Word of a commit spares a request the barrier, and a deletion the question whether it still stands.
// Any other word, or none, spares nothing.
package commits

import (
	"context"
	"net/http"
	"sync"
	"time"

	"ovnlb/messages/httpjson"
)

const (
	// patience is how long after a call its word is waited for. The barrier then does the waiting.
	patience = time.Second
	// memory is how long a word is kept for a request that has yet to ask for it.
	memory = time.Minute
)

// Book holds the transactions of recent calls. The zero value is empty.
type Book struct {
	mu        sync.Mutex
	open      map[string]*transaction // by the name that the shim gave it
	byRequest map[uint64]*transaction // by sequence number, as in the journal
}

type transaction struct {
	deadline time.Time
	// committed is settled once ended is closed.
	ended     chan struct{}
	committed bool
}

// Expect notes that the shim has promised word of the transaction in which it made a request.
func (b *Book) Expect(sequence uint64, name string) {
	t := &transaction{deadline: time.Now().Add(patience), ended: make(chan struct{})}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == nil {
		b.open, b.byRequest = map[string]*transaction{}, map[uint64]*transaction{}
	}
	b.open[name], b.byRequest[sequence] = t, t
	time.AfterFunc(memory, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.open, name)
		delete(b.byRequest, sequence)
	})
}

// ServeHTTP serves POST /v1/transactions/{name}. An unknown name is no error: the call may have been
// refused, or accepted by an earlier run.
func (b *Book) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var word struct {
		Committed bool `json:"committed"`
	}
	if err := httpjson.Read(w, r, &word); err != nil {
		httpjson.WriteError(w, err)
		return
	}
	b.end(r.PathValue("name"), word.Committed)
	httpjson.Write(w, http.StatusOK, struct{}{})
}

func (b *Book) end(name string, committed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.open[name]; t != nil {
		delete(b.open, name)
		t.committed = committed
		close(t.ended)
	}
}

// Committed reports whether Octavia is known to have committed a request. It waits only for promised word.
func (b *Book) Committed(ctx context.Context, sequence uint64) bool {
	b.mu.Lock()
	t := b.byRequest[sequence]
	b.mu.Unlock()
	if t == nil {
		return false
	}
	ctx, cancel := context.WithDeadline(ctx, t.deadline)
	defer cancel()
	select {
	case <-t.ended:
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return t.committed
}
