package stream

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/capture"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// firstOf returns the result of the first address at which try succeeds, or else the
// errors of all of them.
func firstOf[T any](addresses []mysqlconn.Address, try func(mysqlconn.Address) (T, error)) (none T, errs error) {
	for _, address := range addresses {
		result, err := try(address)
		if err == nil {
			return result, nil
		}
		errs = problem.Join(errs, fmt.Errorf("source %s: %w", address, err))
	}
	return none, errs
}

// OpenAny opens the first of the stream's sources that answers.
func (s *Spec) OpenAny(ctx context.Context) (*source.Source, error) {
	return s.OpenFirst(ctx, func(mysqlconn.Address, *source.Source) error { return nil })
}

// OpenFirst opens the first of the stream's sources that answers and passes accept.
func (s *Spec) OpenFirst(ctx context.Context, accept func(mysqlconn.Address, *source.Source) error) (*source.Source, error) {
	return firstOf(s.Addresses, func(address mysqlconn.Address) (*source.Source, error) {
		src, err := source.Open(ctx, address, s.Source)
		if err != nil {
			return nil, err
		}
		if err := accept(address, src); err != nil {
			src.Close()
			return nil, err
		}
		return src, nil
	})
}

// CapturedTables lists the captured tables on the first server that answers, whatever its settings.
func (s *Spec) CapturedTables(ctx context.Context) ([]change.TableName, error) {
	if s.readsFiles() {
		return nil, capture.ErrNoTables
	}
	tables, err := firstOf(s.Addresses, func(address mysqlconn.Address) ([]change.TableName, error) {
		return s.Filter.CapturedOn(ctx, s.Source.Dialer(address).Dial)
	})
	if err != nil {
		return nil, fmt.Errorf("list the tables of %w", err)
	}
	return tables, nil
}

func (s *Spec) readsFiles() bool {
	return slices.ContainsFunc(s.Addresses, func(address mysqlconn.Address) bool { return address.Dir != "" })
}
