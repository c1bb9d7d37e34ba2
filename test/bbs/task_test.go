package bbs

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"code.cloudfoundry.org/bbs/models"

	"github.com/belay-run/belay/test/cluster"
)

// inbox returns a URL, and a function that waits for the next body that is sent there.
func (s *site) inbox() (url string, next func() []byte) {
	bodies := make(chan []byte, 8)
	url = s.serve(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
	})
	return url, func() []byte {
		s.t.Helper()
		select {
		case body := <-bodies:
			return body
		case <-time.After(cluster.Patience):
			s.t.Fatal("nothing was sent to", url)
			return nil
		}
	}
}

func (s *site) completed(guid string) *models.Task {
	s.t.Helper()
	var task *models.Task
	s.Await(func() (err error) {
		task, err = s.client.TaskByGuid(log, trace, guid)
		if err == nil && task.State != models.Task_Completed {
			err = fmt.Errorf("the task has not completed: %v", task)
		}
		return err
	})
	return task
}

func TestATaskRunsToItsCallback(t *testing.T) {
	s := newSite(t, "a")
	events := s.watch(s.client.SubscribeToTaskEvents)
	callbackURL, callback := s.inbox()
	uploadURL, upload := s.inbox()
	script := s.download("work", []byte("#!/bin/sh\nprintf %s \"$GREETING $1\" >result\n"))
	must(t, s.client.DesireTask(log, trace, "job", domain, &models.TaskDefinition{
		RootFs: rootFS, ResultFile: "result", CompletionCallbackUrl: callbackURL, Annotation: "a note",
		EnvironmentVariables: []*models.EnvironmentVariable{{Name: "GREETING", Value: "hello"}},
		CachedDependencies: []*models.CachedDependency{
			{
				From:              script.From,
				To:                script.To,
				CacheKey:          "work",
				ChecksumAlgorithm: script.ChecksumAlgorithm,
				ChecksumValue:     script.ChecksumValue,
			},
		},
		Action: models.WrapAction(models.Serial(
			models.Parallel(
				models.Try(models.Timeout(s.shell("exec sleep 600"), 50*time.Millisecond)),
				models.Try(models.Codependent(s.shell("exec sleep 600"), s.shell("exit 1"))),
			),
			models.EmitProgressFor(&models.RunAction{
				Path: "bin/work",
				Args: []string{"${PORT}"},
				User: s.user,
			}, "working", "done", "failed"),
			&models.UploadAction{From: "result", To: uploadURL, User: s.user},
		)),
	}))

	var got models.TaskCallbackResponse
	must(t, json.Unmarshal(callback(), &got))
	equal(t, "the callback", got, models.TaskCallbackResponse{
		TaskGuid:   "job",
		Result:     "hello ${PORT}",
		Annotation: "a note",
		CreatedAt:  got.CreatedAt,
	})
	equal(t, "the upload", string(upload()), "hello ${PORT}")

	var states []models.Task_State
	for _, event := range events.await("the removal", func(e models.Event) bool {
		return e.EventType() == models.EventTypeTaskRemoved
	}) {
		switch e := event.(type) {
		case *models.TaskCreatedEvent:
			states = append(states, e.Task.State)
			equal(t, "the time of its creation", got.CreatedAt, e.Task.CreatedAt)
		case *models.TaskChangedEvent:
			states = append(states, e.After.State)
		}
	}
	equal(t, "the states", states, []models.Task_State{
		models.Task_Pending, models.Task_Running, models.Task_Completed, models.Task_Resolving,
	})
	_, err := s.client.TaskByGuid(log, trace, "job")
	refused(t, "the task afterwards", err, models.Error_ResourceNotFound)
}

func TestATaskThatFailsSaysWhy(t *testing.T) {
	s := newSite(t, "a")
	must(t, s.client.DesireTask(log, trace, "job", domain, &models.TaskDefinition{
		RootFs: rootFS,
		Action: models.WrapAction(s.shell("exit 42")),
	}))
	if task := s.completed("job"); !task.Failed || !strings.Contains(task.FailureReason, "42") {
		t.Errorf("the task is %v", task)
	}
}

func TestCancellingATaskEndsItsProcess(t *testing.T) {
	s := newSite(t, "a")
	file := filepath.Join(s.Dir, "pid")
	action := models.WrapAction(s.shell(`echo $$ >"` + file + `"; exec sleep 600`))
	must(t, s.client.DesireTask(log, trace, "job", domain, &models.TaskDefinition{RootFs: rootFS, Action: action}))
	var pid int
	s.Await(func() (err error) {
		text, _ := os.ReadFile(file)
		pid, err = strconv.Atoi(strings.TrimSpace(string(text)))
		return err
	})
	refused(t, "deleting it while it runs", s.client.DeleteTask(log, trace, "job"), models.Error_InvalidStateTransition)

	must(t, s.client.CancelTask(log, trace, "job"))
	s.AwaitExit(pid)
	task := s.completed("job")
	equal(t, "it failed", task.Failed, true)
	equal(t, "the reason", task.FailureReason, "task was cancelled")
	must(t, s.client.ResolvingTask(log, trace, "job"))
	must(t, s.client.DeleteTask(log, trace, "job"))
}
