package ovsdb

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The server is trusted not to repeat names, and remembering every uuid of a dump is costly.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// peer is one JSON-RPC 1.0 connection. A single goroutine reads it and handles notifications in
// order, so an update is applied before the reply that follows it is released.
type peer struct {
	conn     net.Conn
	notified func(method string, params *jsontext.Decoder) error
	// alive ends when the connection does, and its cause says why.
	alive  context.Context
	fail   context.CancelCauseFunc
	heard  atomic.Int64 // when bytes last came, in Unix nanoseconds
	params []byte       // of the message being handled

	writing  sync.Mutex
	outgoing bytes.Buffer

	mu     sync.Mutex
	serial uint64
	calls  map[uint64]func(envelope)
	// stream, while set, reads the elements of the next result in place. The id may follow the result,
	// so it is set only while no other call is outstanding.
	stream func(*jsontext.Decoder) error
}

type envelope struct {
	id, result, failure, params jsontext.Value
	method                      string
}

func newPeer(ctx context.Context, conn net.Conn) *peer {
	p := &peer{conn: conn, calls: map[uint64]func(envelope){}}
	p.alive, p.fail = context.WithCancelCause(ctx)
	p.heard.Store(time.Now().UnixNano())
	context.AfterFunc(p.alive, func() { conn.Close() })
	return p
}

func (p *peer) Read(buffer []byte) (int, error) {
	n, err := p.conn.Read(buffer)
	p.heard.Store(time.Now().UnixNano())
	return n, err
}

// serve reads until the connection fails.
func (p *peer) serve() {
	in := jsontext.NewDecoder(p, lenient)
	params := jsontext.NewDecoder(new(bytes.Buffer), lenient)
	for p.alive.Err() == nil {
		message, err := p.receive(in)
		switch {
		case err != nil:
		case message.method == "":
			p.release(message)
		case message.method == "echo":
			// Not inline: a writer may be blocked until this goroutine reads on.
			go p.send(fmt.Appendf(nil, `{"id":%s,"result":%s,"error":null}`, message.id, message.params))
		default:
			params.Reset(bytes.NewBuffer(message.params), lenient)
			err = p.notified(message.method, params)
		}
		if err != nil {
			p.fail(err)
		}
	}
}

func (p *peer) receive(in *jsontext.Decoder) (message envelope, err error) {
	frame := Change{in: in}
	read := func() (value jsontext.Value) {
		value, frame.err = in.ReadValue()
		return value
	}
	keep := func() jsontext.Value { return read().Clone() }
	for name := range frame.members {
		switch name {
		case "id":
			message.id = keep()
		case "method":
			message.method = string(frame.scalar())
		case "params":
			p.params = append(p.params[:0], read()...)
			message.params = p.params
		case "error":
			message.failure = keep()
		case "result":
			if in.PeekKind() == '[' && p.streaming() { // a failure's result is null
				p.readStream(&frame)
			} else {
				message.result = keep()
			}
		default:
			frame.err = in.SkipValue()
		}
	}
	return message, frame.err
}

func (p *peer) streaming() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stream != nil
}

func (p *peer) readStream(frame *Change) {
	frame.expect('[')
	if frame.err == nil && frame.in.PeekKind() != ']' { // an echo may be answered first, with an empty array
		p.mu.Lock()
		stream := p.stream
		p.stream = nil
		p.mu.Unlock()
		frame.err = stream(frame.in)
	}
	frame.expect(']')
}

func (p *peer) release(reply envelope) {
	id, _ := strconv.ParseUint(string(reply.id), 10, 64)
	p.mu.Lock()
	answer := p.calls[id]
	delete(p.calls, id)
	p.mu.Unlock()
	if answer != nil {
		answer(reply)
	}
}

func (p *peer) send(message []byte) {
	p.writing.Lock()
	defer p.writing.Unlock()
	if _, err := p.conn.Write(message); err != nil {
		p.fail(err)
	}
}

type request struct {
	ID     uint64 `json:"id"`
	Method string `json:"method"`
	Params []any  `json:"params"`
}

func (p *peer) sendRequest(r request) {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.outgoing.Reset()
	err := json.MarshalWrite(&p.outgoing, r, lenient)
	if err == nil {
		_, err = p.conn.Write(p.outgoing.Bytes())
	}
	if err != nil {
		p.fail(err)
	}
}

// call returns when the reply comes or the connection ends. A nil result is discarded.
func (p *peer) call(method string, params []any, result any) error {
	var raw jsontext.Value
	err := p.callInOrder(method, params, func(value jsontext.Value) { raw = value })
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(raw, result, lenient)
}

// callInOrder has the reader hand the result to a function, before it reads what follows.
func (p *peer) callInOrder(method string, params []any, take func(jsontext.Value)) error {
	replied := make(chan jsontext.Value, 1)
	p.mu.Lock()
	p.serial++
	id := p.serial
	p.calls[id] = func(reply envelope) {
		take(reply.result)
		replied <- reply.failure
	}
	p.mu.Unlock()

	p.sendRequest(request{id, method, params})
	select {
	case <-p.alive.Done():
		return fmt.Errorf("%s: %w", method, context.Cause(p.alive))
	case failure := <-replied:
		if len(failure) > 0 && failure.Kind() != 'n' {
			return fmt.Errorf("%s: the server answered %s", method, failure)
		}
		return nil
	}
}

// callStreaming lets read consume a large result as it arrives.
func (p *peer) callStreaming(method string, params []any, read func(*jsontext.Decoder) error) error {
	p.mu.Lock()
	p.stream = read
	p.mu.Unlock()
	return p.call(method, params, nil)
}

// probe sends an echo after one silent interval, and gives up after a second.
func (p *peer) probe(interval time.Duration) {
	ticker := time.NewTicker(interval / 4)
	defer ticker.Stop()
	var asked time.Time
	for {
		select {
		case <-p.alive.Done():
			return
		case <-ticker.C:
		}
		switch heard := time.Unix(0, p.heard.Load()); {
		case asked.After(heard) && time.Since(asked) > interval:
			p.fail(fmt.Errorf("no answer to an echo in %s", interval))
		case !asked.After(heard) && time.Since(heard) > interval:
			asked = time.Now()
			go p.send([]byte(`{"id":"echo","method":"echo","params":[]}`))
		}
	}
}
