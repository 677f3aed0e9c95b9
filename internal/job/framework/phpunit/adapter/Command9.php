<?php

declare(strict_types=1);

namespace Ptb;

use PHPUnit\Framework\TestResult;
use PHPUnit\Framework\TestSuite;
use PHPUnit\TextUI\CliArguments\Builder;
use PHPUnit\TextUI\Command;
use PHPUnit\TextUI\TestRunner;

/** Runs a batch with PHPUnit 9, which lets a subclass of its command build the suite. */
final class Command9 extends Command
{
    /** @var Account */
    private $account;
    /** @var Listener9 */
    private $listener;

    public function __construct(Account $account, Coverage $coverage)
    {
        $this->account = $account;
        $this->listener = new Listener9($account, $coverage);
    }

    /** Setting a suite here keeps PHPUnit from loading every file. It is filled after the bootstrap script has run. */
    protected function handleCustomTestSuite(): void
    {
        $this->arguments['test'] = new class () extends TestSuite {
            /** @var Listener9 */
            public $listener;

            public function run(?TestResult $result = null): TestResult
            {
                $this->listener->listenTo($result);
                return parent::run($result);
            }
        };
        $this->arguments['test']->listener = $this->listener;
    }

    protected function handleArguments(array $argv): void
    {
        parent::handleArguments($argv);
        $this->arguments['failOnEmptyTestSuite'] = false; // ptb judges that for the whole run
        $configuration = $this->arguments['configurationObject'] ?? null;
        $command = (new Builder())->fromParameters($argv, []);
        $suites = $configuration ? $configuration->testSuite()->asArray() : [];
        $selection = new Selection($this->account);

        if ($command->hasArgument() || !$suites) {
            $paths = $command->hasArgument() ? [$command->argument()] : [];
            $this->load($paths[0] ?? '', $selection->ofPaths($paths, $this->arguments['testSuffixes']));
        } else {
            $names = array_filter(explode(',', $this->arguments['testsuite'] ?? ''));
            $suites = array_filter($suites, static function (object $suite) use ($names): bool {
                return !$names || in_array($suite->name(), $names, true);
            });
            foreach (array_filter($selection->ofSuites($suites)) as $i => $files) {
                $this->load($suites[$i]->name(), $files);
            }
        }

        (new Retry($this->account, [Listener9::class, 'id']))->narrow($this->arguments['test']);
        foreach (array_keys(Listener9::ISSUES) as $option) {
            if ($this->arguments[$option] ?? ($configuration && $configuration->phpunit()->$option())) {
                $this->listener->failOn($option);
            }
        }

        if (isset($this->arguments['junitLogfile'])) {
            $this->account->report($this->arguments['junitLogfile']);
        } elseif ($configuration && !isset($this->arguments['noLogging']) && $configuration->logging()->hasJunit()) {
            $this->account->report($configuration->logging()->junit()->target()->path());
        }
    }

    protected function createRunner(): TestRunner
    {
        $runner = parent::createRunner();
        $runner->addExtension($this->listener);
        return $runner;
    }

    /** @param array<string, list<string>> $files */
    private function load(string $name, array $files): void
    {
        $suite = new TestSuite();
        $suite->setName($name);
        foreach (array_keys($files) as $file) {
            $this->account->begin($file);
            $before = count($suite->tests());
            $suite->addTestFile($file);
            $this->listener->own($file, array_slice($suite->tests(), $before));
        }
        $this->account->turnTo(null);
        $this->arguments['test']->addTest($suite);
    }
}
