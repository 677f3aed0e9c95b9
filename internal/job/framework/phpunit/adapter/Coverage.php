<?php

declare(strict_types=1);

namespace Ptb;

/** Carries coverage data from batch to batch, so that the reports that a batch writes cover the node's earlier ones too. */
final class Coverage
{
    /** @var string */
    private $path;

    public function __construct(string $path)
    {
        $this->path = $path;
    }

    /** @param object $coverage a CodeCoverage, whose namespace differs in the PHAR */
    public function addEarlierBatches(object $coverage): void
    {
        if (is_file($this->path)) {
            [$data, $tests] = unserialize(file_get_contents($this->path));
            $coverage->getData(true)->merge($data);
            $coverage->setTests($coverage->getTests() + $tests);
        }
        file_put_contents("$this->path.new", serialize([$coverage->getData(true), $coverage->getTests()]));
        rename("$this->path.new", $this->path);
    }
}
