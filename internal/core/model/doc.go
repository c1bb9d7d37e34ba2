// Package model holds belay's values, generated from the stored schema, with their defaults and their
// validation. A value that has been stored is immutable: clone it to change it.
//
// It is pure, and every other package may import it.
package model
