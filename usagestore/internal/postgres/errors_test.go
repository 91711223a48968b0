package postgres

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

func TestOnlyAnErrorAboutARowLosesTheRow(t *testing.T) {
	for answer, want := range map[*pgconn.PgError]database.Class{
		nil:             database.ConnectionLost,
		{Code: "08P01"}: database.ConnectionLost,
		{Code: "57P01", SeverityUnlocalized: "FATAL"}: database.ConnectionLost,
		{Code: "53300", SeverityUnlocalized: "FATAL"}: database.Transient,
		{Code: "25006"}: database.Transient,
		{Code: "55P03"}: database.Transient,
		{Code: "42P01"}: database.TableUnusable,
		{Code: "42501"}: database.TableUnusable,
		{Code: "2200H"}: database.TableUnusable,
		{Code: "42501", Routine: "ExecWithCheckOptions"}: database.RowRefused,
		{Code: "23514"}: database.RowRefused,
		{Code: "P0001"}: database.RowRefused,
	} {
		assert.Equal(t, want, classOf(answer), answer)
	}
}
