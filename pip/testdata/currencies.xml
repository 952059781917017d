<codes><code>EUR</code></codes>
