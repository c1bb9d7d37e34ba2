package rabbitmq_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const queue = "orders"

// publisher sends numbered messages to a quorum queue, each once, and connects again whenever it must.
type publisher struct {
	r   *rig
	url string
	// stop waits for it to end.
	stop func()

	mu        sync.Mutex
	sent      int
	confirmed []int
	lastError error
}

func (r *rig) publish(address string) *publisher {
	r.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	p := &publisher{r: r, url: "amqp://" + r.credentials() + "@" + address, stop: func() {
		cancel()
		running.Wait()
	}}
	r.t.Cleanup(p.stop)
	running.Go(func() {
		for ctx.Err() == nil {
			err := p.connected(func(channel *amqp.Channel) error { return p.send(ctx, channel) })
			p.mu.Lock()
			p.lastError = err
			p.mu.Unlock()
			time.Sleep(200 * time.Millisecond)
		}
	})
	p.progresses()
	return p
}

func (p *publisher) connected(use func(*amqp.Channel) error) error {
	connection, err := amqp.Dial(p.url)
	if err != nil {
		return err
	}
	defer func() { _ = connection.CloseDeadline(time.Now().Add(5 * time.Second)) }()
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	return use(channel)
}

func (p *publisher) send(ctx context.Context, channel *amqp.Channel) error {
	_, err := channel.QueueDeclare(queue, true, false, false, false,
		amqp.Table{"x-queue-type": "quorum"})
	if err != nil {
		return err
	}
	if err := channel.Confirm(false); err != nil {
		return err
	}
	for {
		p.sent++
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(p.sent))}
		confirmation, err := channel.PublishWithDeferredConfirmWithContext(ctx, "", queue, false, false, message)
		if err != nil {
			return err
		}
		if acked, err := confirmation.WaitContext(ctx); !acked {
			return errors.Join(errors.New("no confirmation"), err)
		}
		p.mu.Lock()
		p.confirmed = append(p.confirmed, p.sent)
		p.mu.Unlock()
		time.Sleep(100 * time.Millisecond)
	}
}

func (p *publisher) count() (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.confirmed), p.lastError
}

// progresses waits until more messages have been confirmed.
func (p *publisher) progresses() {
	p.r.t.Helper()
	before, _ := p.count()
	p.r.Await(func() error {
		if now, err := p.count(); now < before+5 {
			return errors.Join(fmt.Errorf("only %d more messages were confirmed", now-before), err)
		}
		return nil
	})
}

// finish ends the publishing, and consumes until it has had every message that was confirmed.
func (p *publisher) finish() {
	p.r.t.Helper()
	p.stop()
	missing := map[string]bool{}
	for _, number := range p.confirmed {
		missing[strconv.Itoa(number)] = true
	}
	err := p.connected(func(channel *amqp.Channel) error {
		deliveries, err := channel.Consume(queue, "", true, false, false, false, nil)
		for err == nil && len(missing) > 0 {
			select {
			case delivery, open := <-deliveries:
				if !open {
					return errors.New("the channel closed")
				}
				delete(missing, string(delivery.Body))
			case <-time.After(time.Minute):
				return errors.New("no more came")
			}
		}
		return err
	})
	if err != nil {
		p.r.t.Fatalf("%d of %d confirmed messages were not consumed: %v", len(missing), len(p.confirmed), err)
	}
	p.r.t.Logf("%d messages were sent, and all %d that were confirmed were consumed", p.sent, len(p.confirmed))
}
