-- what: XA transactions with savepoints, with nothing in them, in one phase, and with an id that is used again
-- servers: 5.7 8.0 8.4 9.6 mariadb
CREATE TABLE t (id INT PRIMARY KEY, n INT);
XA START 'aux_e'; XA END 'aux_e'; XA PREPARE 'aux_e'; XA COMMIT 'aux_e';
XA START 'aux_e'; INSERT INTO t VALUES (1, 1); SAVEPOINT s; INSERT INTO t VALUES (2, 2); ROLLBACK TO s; XA END 'aux_e'; XA PREPARE 'aux_e'; XA COMMIT 'aux_e';
XA START 'aux_e'; UPDATE t SET n = 2; XA END 'aux_e'; XA PREPARE 'aux_e'; XA ROLLBACK 'aux_e';
XA START 'aux_e'; UPDATE t SET n = 3; XA END 'aux_e'; XA COMMIT 'aux_e' ONE PHASE;
XA START 'aux_e', 0x00ff27, 2147483647; UPDATE t SET n = 4; XA END 'aux_e', 0x00ff27, 2147483647; XA PREPARE 'aux_e', 0x00ff27, 2147483647; XA COMMIT 'aux_e', 0x00ff27, 2147483647;
XA START 'aux_e', '', 0; UPDATE t SET n = 5; XA END 'aux_e', '', 0; XA PREPARE 'aux_e', '', 0; XA COMMIT 'aux_e', '', 0;
