export { collector } from './collector';
export { observer } from './observer';
export { reset } from './reset';
