package master

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"ovnlb/host/haproxy"
)

// prompt ends each answer in a session.
const prompt = "\n> "

// Session is a connection to one worker that stays open. A question costs far less there than through the master,
// which takes two new connections and wakes two processes. The worker cannot exit while the session is open.
type Session struct {
	client Client
	conn   *net.UnixConn
	worker int
}

// Connect fails unless that worker is the current one, since no other can be reached without the master.
func (c Client) Connect(ctx context.Context, worker int) (*Session, error) {
	conn, err := c.dial(ctx, haproxy.WorkerSocket)
	if err != nil {
		return nil, err
	}
	s := &Session{c, conn, worker}
	info := ""
	if _, err = s.ask(ctx, "prompt"); err == nil {
		info, err = s.ask(ctx, "show info")
	}
	if err == nil && !strings.Contains(info, fmt.Sprintf("\nPid: %d\n", worker)) {
		err = fmt.Errorf("worker %d is not the current one", worker)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Session) Worker() int { return s.worker }

func (s *Session) Close() { s.conn.Close() }

// Stats is Client.Stats. After an error the session must be closed, because the answer may still come.
func (s *Session) Stats(ctx context.Context, servers bool) (Stats, error) {
	answer, err := s.ask(ctx, statsCommand(servers))
	if err != nil {
		return Stats{}, err
	}
	return statsOf(s.worker, answer)
}

// ask returns the answer as it would be outside a session.
func (s *Session) ask(ctx context.Context, command string) (string, error) {
	defer context.AfterFunc(ctx, s.Close)()
	if _, err := io.WriteString(s.conn, command+"\n"); err != nil {
		return "", err
	}
	var answer []byte
	for reader := s.client.awaitAnswer(s.conn, s.worker); !bytes.HasSuffix(answer, []byte(prompt)); {
		if len(answer) > maxAnswer {
			return "", errors.New("its answer is too long")
		}
		answer = slices.Grow(answer, 4096)
		count, err := reader.Read(answer[len(answer):cap(answer)])
		if answer = answer[:len(answer)+count]; err != nil {
			return "", err
		}
	}
	return string(answer[:len(answer)-len("> ")]), nil
}
