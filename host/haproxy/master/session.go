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
	"ovnlb/messages"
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

// maxPayload leaves room for the command in HAProxy's buffer. It would read the rest of a longer one as commands.
const maxPayload = 15_000

// Run carries out commands in the current worker, and stops at the first that fails.
func (c Client) Run(ctx context.Context, worker int, commands []haproxy.Command, read func(messages.SecretID) (string, error)) error {
	s, err := c.Connect(ctx, worker)
	if err != nil {
		return err
	}
	defer s.Close()
	for _, command := range commands {
		text := command.Text
		if command.Payload != "" {
			payload, err := read(command.Payload)
			if err != nil {
				return err
			}
			// An empty line would end the payload.
			lines := strings.FieldsFunc(payload, func(c rune) bool { return c == '\n' || c == '\r' })
			if text += " <<\n" + strings.Join(lines, "\n") + "\n"; len(text) > maxPayload {
				return fmt.Errorf("%.80s: the certificate is too long for the runtime API", command.Text)
			}
		}
		answer, err := s.ask(ctx, text)
		answer = strings.TrimSpace(answer)
		switch {
		case err != nil:
			return fmt.Errorf("%.80s: %w", command.Text, err)
		case strings.Contains(answer, command.Expect) && (command.Expect != "" || answer == ""):
		case command.Payload != "": // The answer might quote the key.
			return fmt.Errorf("%.80s: HAProxy does not take the certificate", command.Text)
		default:
			return fmt.Errorf("%.80s: %.200q", command.Text, answer)
		}
	}
	return nil
}
