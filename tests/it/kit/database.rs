//! A store of its own for each test, on the PostgreSQL server that `THREADMEND_TEST_STORE` names.

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};

pub struct Database {
    pub url: String,
}

impl Database {
    /// None if the variable is not set.
    pub fn create() -> Option<Self> {
        let mut url = url::Url::parse(&std::env::var("THREADMEND_TEST_STORE").ok()?).unwrap();
        let schema = format!("test_{}", uuid::Uuid::new_v4().simple());
        url.query_pairs_mut()
            .append_pair("options[search_path]", &schema);
        let database = Self { url: url.into() };
        database.run(&format!("CREATE SCHEMA {schema}"));
        Some(database)
    }

    /// Gives the first column of each row, which must be text.
    pub fn run(&self, sql: &str) -> Vec<String> {
        let query = async {
            let mut connection = PgConnection::connect(&self.url).await.unwrap();
            let rows = sqlx::raw_sql(AssertSqlSafe(sql))
                .fetch_all(&mut connection)
                .await
                .unwrap();
            connection.close().await.unwrap();
            rows.iter().map(|row| row.get(0)).collect()
        };
        let block = || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(query)
        };
        std::thread::scope(|scope| scope.spawn(block).join().unwrap())
    }

    pub fn files_with(&self, text: &str) -> Vec<String> {
        let bytes = format!("decode('{}', 'hex')", hex::encode(text));
        self.run(&format!(
            "SELECT DISTINCT coalesce(name, 'a removed file') FROM threadmend_files FULL JOIN threadmend_chunks USING (edition)
             WHERE position({bytes} IN bytes) > 0 OR position({bytes} IN head) > 0"
        ))
    }
}
