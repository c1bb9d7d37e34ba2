package model

import "strings"

func word(name, prefix string) string { return strings.ToLower(strings.TrimPrefix(name, prefix)) }

// Word is the state as people read it.
func (s State) Word() string { return word(s.String(), "STATE_") }

// Word is the role as people read it.
func (r Role) Word() string { return word(r.String(), "ROLE_") }

// Word is the kind as people read it.
func (k OperationKind) Word() string { return word(k.String(), "OPERATION_KIND_") }

// Word is the state as people read it.
func (s OperationState) Word() string { return word(s.String(), "OPERATION_STATE_") }

// Word is the state as people read it.
func (s TaskState) Word() string { return word(s.String(), "TASK_STATE_") }

// Word is the kind as people read it.
func (k EndpointKind) Word() string { return word(k.String(), "ENDPOINT_KIND_") }

// Word is the reason as commands get it.
func (r StopReason) Word() string { return word(r.String(), "STOP_REASON_") }

// Word is the occasion as a manifest has it.
func (o Occasion) Word() string { return word(o.String(), "OCCASION_") }
