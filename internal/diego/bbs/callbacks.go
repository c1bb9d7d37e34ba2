package bbs

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/platform/wait"
	"github.com/belay-run/belay/internal/server/state"
)

// All the tries of a callback fit in the 30 seconds after which a resolving task is completed again, and so
// gets another round.
const (
	maxCallbacks    = 64
	callbackTries   = 3
	callbackTimeout = 9 * time.Second
	callbackPause   = 250 * time.Millisecond
)

// RunCallbacks tells the callback URL of each completed task its outcome, and then deletes the task. It
// returns once ctx has ended and no callback is under way. The TLS configuration is for https URLs.
func RunCallbacks(ctx context.Context, w *state.Writer, tls *tls.Config, log *slog.Logger) {
	client := &http.Client{
		Timeout:   callbackTimeout,
		Transport: &http.Transport{TLSClientConfig: tls, IdleConnTimeout: time.Minute},
	}
	defer client.CloseIdleConnections()
	c := &callbacks{writer: w, client: client, queued: map[string]bool{}}

	var workers sync.WaitGroup
	defer workers.Wait()
	work := make(chan string)
	defer close(work)
	for range maxCallbacks {
		workers.Go(func() {
			for id := range work {
				if err := c.resolve(ctx, id); err != nil && ctx.Err() == nil {
					log.Warn("a task's completion callback failed; it is tried again until the task expires",
						"task", id, "error", err)
				}
			}
		})
	}

	for update := c.catchUp(nil); ; {
		var next string
		var offer chan<- string
		if len(c.queue) > 0 {
			next = c.queue[0]
			offer = work
		}
		select {
		case <-ctx.Done():
			return
		case <-update.Outdated:
			update = c.catchUp(update.Snapshot)
		case offer <- next:
			c.queue = c.queue[1:]
			delete(c.queued, next)
		}
	}
}

type callbacks struct {
	writer *state.Writer
	client *http.Client

	// queue holds each completed task at most once, in the order of completion.
	queue  []string
	queued map[string]bool
}

func (c *callbacks) catchUp(last *state.Snapshot) state.Update {
	update := c.writer.Since(last)
	if update.Resync {
		for task := range update.Snapshot.Tasks() {
			c.consider(task)
		}
	}
	for change := range update.Changes() {
		_, task := state.Records[*model.Task](change)
		c.consider(task)
	}
	return update
}

func (c *callbacks) consider(task *model.Task) {
	if awaitingCallback(task) != nil && !c.queued[task.Id] {
		c.queue = append(c.queue, task.Id)
		c.queued[task.Id] = true
	}
}

// awaitingCallback shows a task if it is completed and has a callback URL.
func awaitingCallback(stored *model.Task) *diego.Task {
	if !stored.Guest() || stored.State != tasks.Completed {
		return nil
	}
	task, err := showTask(stored)
	if err != nil || task.TaskDefinition.CompletionCallbackUrl == "" {
		return nil
	}
	return task
}

func (c *callbacks) resolve(ctx context.Context, id string) error {
	var task *diego.Task
	var resolving *model.Task
	err := c.writer.Do(ctx, func(tx *state.Tx) (err error) {
		task = awaitingCallback(tx.Task(id))
		if task == nil {
			return nil // A client got there first.
		}
		resolving, err = tasks.Resolve(tx.Task(id), tx.Now)
		if err == nil {
			tx.Put(resolving)
		}
		return err
	})
	if err != nil || task == nil {
		return err
	}
	if err := c.deliver(ctx, task); err != nil {
		return err
	}
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		// Its guid may have been used again meanwhile.
		if proto.Equal(tx.Task(id).GetCreatedAt(), resolving.CreatedAt) {
			tx.Delete(resolving)
		}
		return nil
	})
}

// completion is the body of a callback.
type completion struct {
	TaskGUID      string `json:"task_guid"`
	Failed        bool   `json:"failed"`
	FailureReason string `json:"failure_reason"`
	Result        string `json:"result"`
	Annotation    string `json:"annotation,omitempty"`
	CreatedAt     int64  `json:"created_at"`
}

func (c *callbacks) deliver(ctx context.Context, task *diego.Task) error {
	body, err := json.Marshal(completion{
		task.TaskGuid, task.Failed, task.FailureReason, task.Result, task.TaskDefinition.Annotation, task.CreatedAt,
	})
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		err := c.post(ctx, task.TaskDefinition.CompletionCallbackUrl, body)
		if err == nil || try == callbackTries {
			return err
		}
		if !wait.For(ctx, callbackPause) {
			return ctx.Err()
		}
	}
}

// post takes any answer as a receipt, except the two with which a gateway says that nobody was there.
func (c *callbacks) post(ctx context.Context, address string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable || response.StatusCode == http.StatusGatewayTimeout {
		return fmt.Errorf("it was answered with status %d", response.StatusCode)
	}
	return nil
}

// withoutURL keeps any secret in a callback's URL out of the log.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
